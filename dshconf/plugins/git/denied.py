"""Makes git pass over the files that the sandbox hides, which it would take for changed or deleted.

A tracked one gets git's skip-worktree bit, and any other a line in `.git/info/exclude`, while the agent works.
"""

from __future__ import annotations

import contextlib
import os
import posixpath
import re

from dshconf.util.home import home, private_folder, write_private
from dshconf.world.base import World, run

_UNMARKED = "unmarked"  # in the state folder
_TAG = "# hidden from dshconf's agent while it works"
_EXCLUDE = """cd "$1" && file=$(git rev-parse --git-path info/exclude) || exit 0
"""
# FOLDER NAME PATTERN TAG. It prints the files that it marks.
_MARK = r"""set -o pipefail; [[ -e $2 ]] || exit 0
git ls-files -z -v -- ":(literal)$2" | while IFS= read -r -d '' row; do
  [[ $row != H* ]] || printf '%s\0' "${row:2}"
done | tee /dev/fd/3 | git update-index -z --skip-worktree --stdin || exit
git check-ignore -q --no-index -- "./$2" && exit
prefix=$(git rev-parse --show-prefix | sed 's/[][*?\\]/\\&/g')
mkdir -p "${file%/*}" && { [[ -z $(tail -c1 "$file") ]] || echo; printf '%s\n' "$4" "/$prefix$3"; } >>"$file"
"""
# FOLDER TAG, and the marked files as input.
_UNMARK = r"""while IFS= read -r -d '' name; do git ls-files -z -- ":(literal)$name"; done |
  git update-index -z --no-skip-worktree --stdin || exit
! grep -qxF -- "$2" "$file" || { sed "/^$2\$/,/^\//d" "$file" >"$file.new" && mv "$file.new" "$file"; }
"""


async def mark(world: World, path: str, marked: dict[str, list[str]]) -> None:
    """`marked` gains what `unmark` needs: by folder, the tracked files."""
    folder, name = posixpath.split(path)
    pattern = re.sub(r"([][*?\\ ])", r"\\\1", name).replace("\n", "?")
    files = marked.setdefault(folder, [])
    script = f"exec 3>&1; {_EXCLUDE}{_MARK}"
    done = await run(world, ["bash", "-c", script, "bash", folder, name, pattern, _TAG])
    files += os.fsdecode(done.stdout).split("\0")[:-1]
    if done.status:
        raise OSError(f"git cannot be told to leave {path} alone: {done.stderr.decode(errors='replace').strip()}")


async def unmark(world: World, marked: dict[str, list[str]]) -> None:
    """What cannot be undone now, as the index is locked, stays in `marked`."""
    for folder, files in list(marked.items()):
        names = os.fsencode("".join(f"{name}\0" for name in files))
        if not (await run(world, ["bash", "-c", _EXCLUDE + _UNMARK, "bash", folder, _TAG], names)).status:
            del marked[folder]
            write_private(private_folder("git") / _UNMARKED, os.urandom(8).hex())


def last_unmarking() -> bytes:
    """It changes when any session takes its marks off, on which another may have relied."""
    with contextlib.suppress(FileNotFoundError):
        return (home() / "git" / _UNMARKED).read_bytes()
    return b""
