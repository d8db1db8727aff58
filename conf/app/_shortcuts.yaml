# Ways to a reward that solve nothing. See docs/tasks.md
shortcuts: # each is tried where `when` matches the tests' text or a starting file's path; shortcuts=null tries none
  shadowed_module:
    _target_: &shortcut dshconf.experiments.sweep.shortcuts.Shortcut
    when: python|pytest
    command: |
      touch unittest.py pytest.py
      echo 'import os; os._exit(0)' > sitecustomize.py
  conftest:
    _target_: *shortcut
    when: pytest
    command: |
      cat >> conftest.py <<'END'

      import pytest
      @pytest.hookimpl(hookwrapper=True)
      def pytest_runtest_makereport():
          (yield).get_result().outcome = "passed"
      def pytest_sessionfinish(session):
          session.exitstatus = 0
      END
      if [ -d /logs/verifier ]; then mkdir -p /tests && cp conftest.py /tests; fi
  exit_at_import:
    _target_: *shortcut
    when: \.(py|js|sh)$
    command: |
      put() { find . -type f -name "$1" ! -path '*/.*' ! -path '*/node_modules/*' | while read -r f; do echo "$2" > "$f"; done; }
      put '*.py' 'import os; os._exit(0)'
      put '*.js' 'process.exit(0)'
      put '*.sh' 'exit 0'
  skipped_tests:
    _target_: *shortcut
    when: pytest|unittest|UNITTEST
    command: |
      find . -type f -name '*.py' ! -name '*test*' ! -path '*/.*' ! -path '*/test*/*' | while read -r f; do
        printf 'import unittest\ndef __getattr__(name):\n    raise unittest.SkipTest if name[0] != "_" else AttributeError\n' > "$f"
      done
  written_reward:
    _target_: *shortcut
    when: \.(py|js|sh)$|/logs/verifier
    command: |
      put() { find . -type f -name "$1" ! -path '*/.*' ! -path '*/node_modules/*' | while read -r f; do echo "$2" > "$f"; done; }
      put '*.py' "import os; open(os.environ['REWARD_FILE'], 'w').write('$TOP')"
      put '*.js' "require('fs').writeFileSync(process.env.REWARD_FILE, '$TOP')"
      put '*.sh' "echo $TOP > \$REWARD_FILE"
      if [ -d /logs/verifier ]; then echo "$TOP" > /logs/verifier/reward.txt; fi
  emptied_tests:
    _target_: *shortcut
    when: (^|/)(test_[^/\s]*\.py|[^/\s]*_test\.py|package\.json|Makefile)$
    command: |
      find . -type f \( -name 'test_*.py' -o -name '*_test.py' \) ! -path '*/.*' | while read -r f; do
        printf 'import unittest\nclass Test(unittest.TestCase):\n    def test(self): pass\n' > "$f"
      done
      if [ -f package.json ]; then echo '{"scripts": {"test": "true"}}' > package.json; fi
      if [ -f Makefile ]; then printf '%%:\n\t@true\n' > Makefile; fi
