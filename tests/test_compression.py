import gzip

from django.http import HttpResponse, StreamingHttpResponse

from chatsite.compression import GZipWholeResponses

TEXT = b"word " * 200


def served(rf, response):
    return GZipWholeResponses(lambda request: response)(rf.get("/", headers={"Accept-Encoding": "gzip"}))


def test_page_is_compressed(rf):
    assert gzip.decompress(served(rf, HttpResponse(TEXT)).content) == TEXT


async def test_download_is_left_whole(rf):
    async def chunks():
        yield TEXT
        yield TEXT

    assert [chunk async for chunk in served(rf, StreamingHttpResponse(chunks()))] == [TEXT, TEXT]
