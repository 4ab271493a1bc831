from django import template
from django.utils.html import format_html

register = template.Library()

# Strokes on a 20 x 20 grid.
_PATHS = {
    "attach": "M16 9.5l-5.8 5.8a3.9 3.9 0 0 1-5.5-5.5l6-6a2.6 2.6 0 0 1 3.7 3.7"
    "l-6 6a1.3 1.3 0 0 1-1.8-1.8L12 6.3",
    "check": "M4.5 10.5l3.7 3.7 7.3-8.4",
    "chevron-down": "M6 8l4 4 4-4",
    "chevron-left": "M12 5.5L7.5 10l4.5 4.5",
    "chevron-right": "M8 5.5l4.5 4.5L8 14.5",
    "close": "M5.5 5.5l9 9m0-9l-9 9",
    "compose": "M9 4H6a2.5 2.5 0 0 0-2.5 2.5V14A2.5 2.5 0 0 0 6 16.5h7.5A2.5 2.5 0 0 0 16 14v-3"
    "M8 12l.6-2.8 6-6a1.5 1.5 0 0 1 2.2 2.2l-6 6z",
    "copy": "M9 7h6a2 2 0 0 1 2 2v6a2 2 0 0 1-2 2H9a2 2 0 0 1-2-2V9a2 2 0 0 1 2-2z"
    "M13 4.5A2 2 0 0 0 11 3H5a2 2 0 0 0-2 2v6a2 2 0 0 0 1.5 2",
    "down": "M10 4v12m-5-5l5 5 5-5",
    "download": "M10 3.5v9m-3.5-3.5L10 12.5 13.5 9M4 13.5v1a2 2 0 0 0 2 2h8a2 2 0 0 0 2-2v-1",
    "edit": "M3.5 16.5l.8-3.7 8.9-8.9a2 2 0 0 1 2.9 2.9l-8.9 8.9zM12 5.2L14.8 8",
    "file": "M11 3H6.5A1.5 1.5 0 0 0 5 4.5v11A1.5 1.5 0 0 0 6.5 17h7a1.5 1.5 0 0 0 1.5-1.5V7zm0 0v4h4",
    "key": "M9.5 10.5a3.5 3.5 0 1 0-5 5 3.5 3.5 0 0 0 5-5L16 4m-2 2l2.2 2.2",
    "more": "M4.5 9.5a.5.5 0 1 0 .01 0M10 9.5a.5.5 0 1 0 .01 0M15.5 9.5a.5.5 0 1 0 .01 0",
    "pin": "M7 3.5h6m-5 0v4.5l-2.5 3v1.5h9V11L12 8V3.5m-2 9V17",
    "redo": "M16 10a6 6 0 1 1-1.8-4.3L16 7.5m0-4v4h-4",
    "search": "M9 3.5a5.5 5.5 0 1 0 .01 0M13 13l3.5 3.5",
    "shield": "M10 3l6 2v5c0 3.5-2.5 5.8-6 7-3.5-1.2-6-3.5-6-7V5z",
    "sidebar": "M5.5 4h9A2.5 2.5 0 0 1 17 6.5v7a2.5 2.5 0 0 1-2.5 2.5h-9A2.5 2.5 0 0 1 3 13.5v-7"
    "A2.5 2.5 0 0 1 5.5 4zM8 4v12",
    "sliders": "M3.5 6.5H10m4 0h2.5m-13 7H6m4 0h6.5M12 4.5a2 2 0 1 0 .01 0M8 11.5a2 2 0 1 0 .01 0",
    "square": "M6.5 6.5h7v7h-7z",
    "trash": "M4 6h12M8 6V3.5h4V6M5.5 6l.6 9.1a1.5 1.5 0 0 0 1.5 1.4h4.8a1.5 1.5 0 0 0 1.5-1.4l.6-9.1",
    "up": "M10 16V4M5 9l5-5 5 5",
    "usage": "M5 16v-5m5 5V4m5 12V8",
    "user": "M10 3.5a3 3 0 1 0 .01 0M4 16.5c.7-2.7 3-4 6-4s5.3 1.3 6 4",
}


@register.simple_tag
def icon(name: str) -> str:
    svg = '<svg class="icon icon-{}" viewBox="0 0 20 20" aria-hidden="true"><path d="{}"/></svg>'
    return format_html(svg, name, _PATHS[name])
