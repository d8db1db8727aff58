import asyncio
import base64
import io

import PIL.Image
import pytest
from scripted import DONE, Raw, bash, chunk, failure

import dshconf
from dshconf.agent import Agent
from dshconf.apps.cli.main import dispatch
from dshconf.compose.composer import HydraComposer
from dshconf.session import codec, store
from dshconf.session.events import Image
from dshconf.session.requests import last_step, request_at


def picture(size, kind="PNG"):
    PIL.Image.new("RGB", size, "red").save(data := io.BytesIO(), kind)
    return Image("image/png", base64.b64encode(data.getvalue()).decode())


def rejecting(item, complaint, status=400):
    return lambda request: failure(status, complaint) if item in request.body else "fine"


@pytest.fixture
def converse(minimal):
    """Runs a turn for each text, or text and images. `steering` reaches the first turn's inbox."""

    async def converse(*messages, steering=()):
        composer = HydraComposer()
        async with Agent(composer.compose(minimal), composer) as agent:
            if steering:
                agent.steer("and this", steering)
            return [await agent.run(*[said] if isinstance(said, str) else said) for said in messages]

    return lambda *messages, **options: asyncio.run(converse(*messages, **options))


def assert_exact(server, session):
    events = codec.read(store.find(session))
    assert request_at(events, last_step(events), HydraComposer()) == server.requests[-1].body
    assert dispatch(["replay", session]) == 0


def test_images_are_fitted_however_they_come(server, converse, logged):
    server.script("fine")
    small = picture((5, 5))
    converse(("look", [picture((4000, 100)), small]), steering=[picture((5, 5), "JPEG")])
    first, second, third = (image for said in logged("user/message") for image in said["images"])
    wide, mislabelled = (PIL.Image.open(io.BytesIO(base64.b64decode(image["data"]))) for image in (first, third))
    assert (wide.size, second["data"], mislabelled.format) == ((2000, 50), small.data, "PNG")


@pytest.mark.parametrize(
    ("status", "complaint"),
    [
        (400, "Could not process image"),
        (500, "this model is missing data required for image input"),
        (500, "the image decoder gave up"),
    ],
)
def test_only_the_rejected_image_is_left_out(server, converse, logged, status, complaint):
    good, bad = picture((5, 5)), Image("image/png", "bm90IGFuIGltYWdl")
    server.fallback = rejecting(bad.data.encode(), complaint, status)
    results = converse(("one", [good]), ("two", [bad]))
    assert_exact(server, results[0].session)
    assert [result.text for result in results] == ["fine", "fine"]
    assert good.data.encode() in server.requests[-1].body and b"provider rejected" in server.requests[-1].body
    assert complaint in logged("history/withhold")[0]["reason"]


@pytest.mark.parametrize(
    "refusal",
    [
        failure(400, "Content Exists Risk"),
        failure(451, "The content you provided or machine outputted is blocked."),
        Raw([b'{"base_resp": {"status_code": 1026, "status_msg": "input new_sensitive"}}']),
    ],
)
def test_a_rejected_result_fails_one_turn_and_no_more(server, minimal, in_workspace, refusal):
    server.script(bash("echo for''bidden"))
    server.fallback = lambda request: refusal if b"forbidden" in request.body else "fine"
    assert (dshconf.run("the task", *minimal).cause, len(server.requests)) == ("refused", 2)
    result = dshconf.run("go on", *minimal, "resume=last")
    assert result.text == "fine" and b"the task" in server.requests[-1].body
    assert_exact(server, result.session)
    assert (dshconf.run("more", *minimal, "resume=last").text, len(server.requests)) == ("fine", 5)


def test_rejected_words_of_the_user_or_the_model_do_not_last(server, converse):
    server.fallback = rejecting(b"forbidden", "no")
    assert [result.status for result in converse("forbidden", "", "hello")] == ["failed", "failed", "completed"]
    server.script(bash("true forbidden"))
    assert [result.status for result in converse("go", "go on")] == ["failed", "completed"]


def test_an_image_too_large_for_a_gateway_does_not_last(server, converse):
    server.fallback = lambda request: failure(413) if b"base64" in request.body else "fine"
    assert [result.cause for result in converse(("one", [picture((5, 5))]), "two")] == ["overflow", ""]


def test_a_rejected_signature_is_dropped(server, converse):
    signed = {"id": "a", "function": {"name": "bash", "arguments": '{"command": "true"}'}, "extra_content": "stale"}
    server.script(Raw([chunk({"tool_calls": [signed]}, "stop"), DONE]))
    server.fallback = rejecting(b"stale", "Corrupted thought signature")
    [result] = converse("go")
    assert result.text == "fine"
    assert_exact(server, result.session)


def test_nothing_is_lost_when_the_fault_lies_elsewhere(server, converse, logged):
    server.fallback = failure(400, "unknown parameter")
    results = converse(("one", [picture((5, 5))]), "two")
    assert [result.error for result in results] == ["HTTP 400: unknown parameter"] * 2
    assert not logged("history/withhold")
