import asyncio
from types import SimpleNamespace

import pytest

from dshconf.kernel import Action, Context
from dshconf.util.errors import ConfigError


class Clock: ...


class Greet(Action[str]): ...


def plugin(mount):
    return SimpleNamespace(mount=mount)


def clock_and_user(trail):
    def clock(ctx):
        ctx.provide(Clock, Clock())
        ctx.effect(lambda: trail.append("clock"))

    def user(ctx):
        ctx.need(Clock)
        ctx.on(str, trail.append)
        ctx.effect(lambda: trail.append("user"))

    return {"user": plugin(user), "clock": plugin(clock)}


def test_rows_mount_by_need_and_dependants_unmount_first():
    async def main():
        ctx, trail = Context(), []
        await ctx.mount(clock_and_user(trail))
        assert ctx.rows == ["clock", "user"]
        ctx.emit("heard")
        await ctx.unmount("clock")
        ctx.emit("not heard")
        assert (trail, ctx.rows, ctx.get(Clock)) == (["heard", "user", "clock"], [], None)

    asyncio.run(main())


def test_a_missing_service_names_the_row():
    with pytest.raises(ConfigError, match="user needs the service Clock"):
        asyncio.run(Context().mount({"user": clock_and_user([])["user"]}))


def test_two_providers_are_refused():
    clock = clock_and_user([])["clock"]
    with pytest.raises(ConfigError, match="b and a both provide Clock"):
        asyncio.run(Context().mount({"a": clock, "b": clock}))


def test_closing_goes_on_past_a_failure():
    async def main():
        ctx, trail = Context(), []
        await ctx.mount(clock_and_user(trail))
        await ctx.mount({"bad": plugin(lambda ctx: ctx.effect(lambda: 1 / 0))})
        with pytest.raises(ZeroDivisionError):
            await ctx.close()
        assert trail == ["user", "clock"]

    asyncio.run(main())


def test_wrappers_nest_by_order_and_leave_with_their_row():
    def wrapping(mark, order):
        async def wrapper(action, proceed):
            return f"{mark}({await proceed(action)})"

        return plugin(lambda ctx: ctx.wrap(Greet, wrapper, order))

    async def greet(_):
        return "hi"

    async def main():
        ctx = Context()
        await ctx.mount({"inner": wrapping("inner", 5), "outer": wrapping("outer", -5)})
        assert await ctx.perform(Greet(), greet) == "outer(inner(hi))"
        await ctx.unmount("outer")
        assert await ctx.perform(Greet(), greet) == "inner(hi)"

    asyncio.run(main())
