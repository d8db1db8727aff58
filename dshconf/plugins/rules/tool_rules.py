"""The rules that concern one tool."""

from __future__ import annotations

import attrs

from dshconf.plugins.rules.programs import Programs
from dshconf.plugins.rules.reading import Arguments
from dshconf.plugins.rules.rule import Rule
from dshconf.plugins.rules.shell import UNKNOWN, Part


@attrs.frozen(repr=False)
class ToolRules:
    """A tool's share of each list of rules, and which of its arguments is what."""

    arguments: Arguments
    allow: list[Rule]
    ask: list[Rule]
    deny: list[Rule]
    shipped: list[Rule]
    _by_program: dict[str, ToolRules] = attrs.field(init=False, factory=dict)

    def about(self, part: Part) -> ToolRules:
        """Without the rules for other programs."""
        if (program := "".join(part.words[:1])) not in self._by_program:
            lists = (
                [rule for rule in rules if not rule.command or rule.names_program(program)]
                for rules in (self.allow, self.ask, self.deny, self.shipped)
            )
            self._by_program[program] = ToolRules(self.arguments, *lists)
        return self._by_program[program]

    def is_unsettled(self, part: Part, programs: Programs) -> bool:
        """Whether the verdict could turn on the shell's folder or variables, which cost a round trip to learn."""
        if any(UNKNOWN in word or ".." in word for word in (*part.words[:1], *part.writes)):
            return True
        vague = any(UNKNOWN in word for word in part.words)
        for rule in (*self.deny, *self.ask, *self.allow, *self.shipped):
            if not rule.command:
                if rule.path:
                    return True
            elif vague or ((rule.path or rule.covers) and rule.matches_command(part.words, programs, False)):
                return True
        return False
