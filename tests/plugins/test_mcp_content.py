import base64
import io
import json
import random

import mcp_types as types
import PIL.Image
import pytest

from dshconf.plugins.mcp.content import ContentReader

read = ContentReader({"image": "(image)", "copy": "(copy)", "binary": "(binary)"}, 10_000).read
PIL.Image.frombytes("L", (40, 40), random.Random(0).randbytes(1600)).save(PNG := io.BytesIO(), "PNG")
FLAT, WRAPPED = base64.b64encode(PNG.getvalue()).decode(), base64.encodebytes(PNG.getvalue()).decode()
URL = "data:image/png;base64,"


@pytest.mark.parametrize(
    ("texts", "structured", "is_added"),
    [
        (["Found 2 rows"], {"rows": ["a", "b"]}, True),
        (["id 12"], {"id": 1}, True),
        (["Fetched"], {"content": "the page"}, True),
        ([], {"result": []}, True),
        ([json.dumps({"name": "é\nx", "n": 1.5}, indent=2)], {"n": 1.5, "name": "é\nx"}, False),
        (['Done:\n{"id": 1}'], {"id": 1}, False),
        (["a\tb", "c"], {"result": ["a\tb", "c"]}, False),
        (["hi"], {"content": [{"type": "text", "text": "hi"}]}, False),
    ],
)
def test_structured_content_is_added_unless_the_text_repeats_it(texts, structured, is_added):
    lines = texts + [json.dumps(structured, separators=",:")] * is_added
    assert read([types.TextContent(text=text) for text in texts], structured).text == "\n".join(lines)


@pytest.mark.parametrize(
    ("data", "text", "left"),
    [
        (WRAPPED, json.dumps({"data": WRAPPED}), '{"data": "(copy)"}'),
        (FLAT, json.dumps([WRAPPED.replace("\n", "\r\n")]).replace("/", "\\/"), '["(copy)"]'),
        (URL + FLAT, f"a\nb: {FLAT}", "a\nb: (copy)"),
        (None, json.dumps([URL + WRAPPED.strip()]), '["(image)"]'),
        (None, f"{URL}{FLAT}\nDone", "(image)\nDone"),
    ],
    ids=["wrapped", "escaped", "url as data", "wrapped url", "url"],
)
def test_an_image_arrives_once_however_its_base64_is_written(data, text, left):
    blocks = [types.ImageContent(data=data, mime_type="image/png")] if data else []
    message = read([*blocks, types.TextContent(text=text)])
    assert (message.text, len(message.images)) == (left, 1)
