# How suite= is read, and which of its tasks are picked. See docs/tasks.md
only: null # a name or a glob, or a list of them
skip: null
sample: null # this many of the rest; a larger sample holds the smaller one
seed: 0
verifier_seconds: 600 # where task.toml sets none
reward_range: [0, 1] # likewise
readers: # the first that finds tasks is used; any other folder holds one folder a task
  table:
    _target_: dshconf.experiments.tasks.readers.table.Table
  swebench:
    _target_: dshconf.experiments.tasks.readers.swebench.SweBench
    clones: null # the folder of local clones; default: the suite's
    instruction: |-
      Resolve this issue by changing the repository in the workspace.

      {{ problem_statement }}
    pytest: '"$(command -v python || echo python3)" -m pytest'
    django: >-
      PYTHONIOENCODING=utf8 PYTHONPATH="$PWD:$PYTHONPATH" "$(command -v python || echo python3)"
      tests/runtests.py --verbosity 2 --settings test_sqlite --parallel 1
    sympy: >-
      SYMPY_USE_CACHE=no "$(command -v python || echo python3)"
      -c 'import sys, sympy; sympy.test(*sys.argv[1:], verbose=True, colors=False)'
    image: docker.io/swebench/sweb.eval.x86_64.{{ instance_id | lower | replace("__", "_1776_") }}:latest
    image_env: # SWE-bench's images keep the project's packages in a conda environment
      PATH: /opt/miniconda3/envs/testbed/bin:/opt/miniconda3/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
  polyglot:
    _target_: dshconf.experiments.tasks.readers.polyglot.Polyglot
    instruction: |-
      {{ docs }}

      Implement this in {{ files | join(", ") }}. Hidden tests use the names that are there now, so keep them. Use only the standard library.
    languages:
      python:
        command: python3 -I "$RUN_UNITTEST" {{ tests }}
      go:
        command: go test -v -count=1 ./...
        evidence: go
        allow_skipped: true
        restore: [/go.mod, /go.sum]
      rust:
        command: cargo test $(for test in {{ tests }}; do echo --test "$(basename "$test" .rs)"; done) -- --include-ignored
        evidence: cargo
        restore: [/Cargo.toml]
        more_examples: {.meta/Cargo-example.toml: Cargo.toml}
      javascript:
        setup: npm install --no-audit --no-fund
        command: node_modules/.bin/jest --json --outputFile="$REPORT_DIR/jest.json" {{ tests }}
        evidence: jest
        allow_skipped: true
        enable: {'\bx(test|it|describe)\b(?=[(.])': '\1'}
      java:
        command: rm -rf build .gradle; gradle test --no-daemon --console=plain; cp build/test-results/test/*.xml "$REPORT_DIR"
        enable: {'@Disabled(\(".*"\))?': ''}
        more_examples: {.meta/src/reference/java: src/main/java}
      cpp: # CMakeLists.txt takes the exercise's name from its folder's
        command: >-
          build=$(mktemp -d) && name={{ exercise }} && ln -s "$PWD" "$build/$name" &&
          cmake -DEXERCISM_RUN_ALL_TESTS=1 -S "$build/$name" -B "$build/out" && cmake --build "$build/out" --target "$name" &&
          "$build/out/$name" --reporter junit --out "$REPORT_DIR/catch.xml"
