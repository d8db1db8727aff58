"""The pickers that an editor draws for a session: its mode and its model."""

from __future__ import annotations

from collections.abc import Sequence

from acp import schema

PROVIDER = "model="  # a value that starts so picks an option; any other is a model's name


def pickers(
    modes: schema.SessionModeState, current: str, names: Sequence[str], providers: Sequence[str]
) -> list[schema.SessionConfigOptionSelect]:
    """An editor that draws these leaves out its own picker of modes, so that is one of them."""
    groups = [
        {
            "group": "models",
            "name": "This provider",
            "options": [{"value": name, "name": name} for name in dict.fromkeys([current, *names])],
        },
        {
            "group": "providers",
            "name": "Providers",
            "options": [{"value": PROVIDER + name, "name": name} for name in providers],
        },
    ]
    choices = [{"value": mode.id, "name": mode.name, "description": mode.description} for mode in modes.available_modes]
    return [
        schema.SessionConfigOptionSelect.model_validate(
            {
                "type": "select",
                "id": id,
                "name": id.capitalize(),
                "category": id,
                "currentValue": value,
                "options": options,
            }
        )
        for id, value, options in (("mode", modes.current_mode_id, choices), ("model", current, groups))
    ]
