"""A model's answer, checked against a JSON Schema."""

from __future__ import annotations

import re
from typing import Any

import jsonschema
import msgspec
import referencing
import referencing.exceptions

from dshconf.util.errors import MALFORMED, ConfigError

LONGEST_SCHEMA = 100_000  # characters
_LONGEST_PROBLEM = 500
_FENCED = re.compile(r"```(?:json)?\s*\n(.*)\n\s*```", re.DOTALL | re.IGNORECASE)


class AnswerSchema:
    """A JSON Schema that an answer must fit. Raises `ConfigError` for text that is no schema."""

    def __init__(self, text: str) -> None:
        if len(text) > LONGEST_SCHEMA:
            raise ConfigError(f"the schema is over {LONGEST_SCHEMA:,} characters")
        try:
            schema = msgspec.json.decode(text, type=dict[str, Any])
            kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
            kind.check_schema(schema)
        except (*MALFORMED, TypeError) as error:
            raise ConfigError(f"the schema is not a JSON object: {error}") from error
        except jsonschema.SchemaError as error:
            raise ConfigError(f"the schema is not valid at {_place(error)}") from error
        self.text = msgspec.json.encode(schema).decode()
        self._validator = kind(schema, registry=referencing.Registry())  # the default one would fetch a `$ref`

    def bare(self, answer: str) -> str:
        """Without a code fence around all of it."""
        return fenced[1].strip() if (fenced := _FENCED.fullmatch(answer.strip())) else answer

    def problem(self, answer: str) -> str:
        """Why the answer does not fit, or nothing if it does."""
        try:
            error = jsonschema.exceptions.best_match(self._validator.iter_errors(msgspec.json.decode(answer)))
        except (*MALFORMED, referencing.exceptions.Unresolvable) as unreadable:
            return str(unreadable)[:_LONGEST_PROBLEM]
        return _place(error) if error else ""


def _place(error: jsonschema.ValidationError | jsonschema.SchemaError) -> str:
    return f"{error.json_path}: {error.message[-_LONGEST_PROBLEM:]}"
