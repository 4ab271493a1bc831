"""Refusals, in OpenAI's error envelope."""

from typing import Any


class ApiError(Exception):
    def __init__(
        self, status: int, code: str, message: str, param: str | None = None, retry_after: int | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param
        self.headers = {} if retry_after is None else {"Retry-After": str(retry_after)}

    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}


def invalid(param: str, problem: str) -> ApiError:
    return ApiError(400, "invalid_request", f"'{param}' {problem}", param)


def context_exceeded(prompt_tokens: int, context_length: int) -> ApiError:
    message = f"This model's maximum context length is {context_length} tokens"
    return ApiError(
        400, "context_length_exceeded", f"{message}, and the prompt has at least {prompt_tokens}."
    )
