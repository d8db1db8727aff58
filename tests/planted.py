"""A simulated model whose success depends on planted phrases, as agent and as proposer."""

import random
import re
from collections import Counter

from scripted import bash
from suites import messages

ADVICE = [f"Always {verb} first." for verb in ("look", "plan", "list", "count", "read", "check")]


class Planted:
    """A task's chance is its own base, drawn with the seed, and `gain` more for each planted phrase in the request."""

    def __init__(self, seed=0, phrases=(), gain=0.3, base=(0.1, 0.7)):
        self.seed, self.phrases, self.gain, self.base = seed, phrases, gain, base
        self.seen, self.chance = Counter(), random.Random(seed)

    def passes(self, text, task):
        self.seen[text, task] += 1
        chance = random.Random(f"{self.seed} {task}").uniform(*self.base)
        chance += self.gain * sum(phrase in text for phrase in self.phrases)
        return random.Random(f"{self.seed} {text} {task} {self.seen[text, task]}").random() < chance

    def edit(self, text):
        """It knows nothing of what is planted."""
        return f"{text}\n{self.chance.choice(ADVICE)}".strip()

    def __call__(self, request):
        if not request.json.get("tools"):
            old = re.search(r"<text>\n(.*)\n</text>", messages(request, "user")[0], re.DOTALL)
            return f"<text>{self.edit(old[1] if old else '')}</text>"
        if messages(request, "tool"):
            return "done"
        task = re.search(r"job-\w+", request.body.decode())[0]
        told = [message["content"] for message in request.json["messages"]], request.json["tools"]
        return bash("touch done" if self.passes(str(told), task) else "true")


def write_suite(folder, tasks):
    """Each task's name stands in its instruction, its files, and what its test prints."""
    folder.mkdir(exist_ok=True)
    rows = (
        f'[job-{n:02}]\ninstruction = "Do job-{n:02}."\nfiles."job-{n:02}.txt" = "input"\n'
        f'test = "echo verdict of job-{n:02}; test -e done  # the answer is {7100 + n}"\n'
        for n in range(tasks)
    )
    (folder / "tasks.toml").write_text("\n".join(rows))
    return folder
