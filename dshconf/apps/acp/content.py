"""What an editor sends, in our terms."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from acp import schema

from dshconf.apps.acp.settings import Settings
from dshconf.models.images import fitted
from dshconf.plugins.mcp.servers import Server
from dshconf.session.events import Image
from dshconf.util.errors import ConfigError
from dshconf.util.text import render


def message(blocks: Iterable[object], settings: Settings) -> tuple[str, list[Image]]:
    texts, images = [], []
    for block in blocks:
        match block.resource if isinstance(block, schema.EmbeddedResourceContentBlock) else block:
            case schema.TextContentBlock(text=text):
                texts.append(text)
            case schema.ResourceContentBlock(name=name, uri=uri):
                texts.append(render(settings.notes["link"], name=name, address=_address(uri)))
            case schema.TextResourceContents(text=text, uri=uri):
                texts.append(render(settings.notes["resource"], text=text, address=_address(uri)) + "\n")
            case schema.ImageContentBlock(data=data):
                images.append(_image(data, settings.max_image_side))
            case schema.BlobResourceContents(blob=data, mime_type=str(kind)) if kind.startswith("image/"):
                images.append(_image(data, settings.max_image_side))
            case schema.BlobResourceContents(uri=uri):
                texts.append(render(settings.notes["link"], name=uri.rpartition("/")[2], address=_address(uri)))
            case _:
                raise ConfigError("a message may hold text, images and files, but no audio")
    return "".join(texts).strip(), images


def _address(uri: str) -> str:
    """A file's address becomes the path that tools take."""
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")


def _image(encoded: str, max_side: int) -> Image:
    try:
        return fitted(base64.b64decode(encoded), max_side).image
    except ValueError as error:
        raise ConfigError("an image is damaged, or is not PNG, JPEG, GIF, WebP or BMP") from error


def mcp_servers(given: Iterable[object]) -> dict[str, Server]:
    servers = {}
    for one in given:
        try:
            match one:
                case schema.McpServerStdio():
                    env = {pair.name: pair.value for pair in one.env}
                    servers[one.name] = Server(command=one.command, args=[*one.args], env={**env})
                case schema.HttpMcpServer():
                    servers[one.name] = Server(url=one.url, headers={pair.name: pair.value for pair in one.headers})
                case _:
                    raise ValueError("only stdio and HTTP servers are supported")
        except ValueError as error:
            raise ConfigError(f"the MCP server {getattr(one, 'name', '')}: {error}") from error
    return servers
