# The project that profile=demo repairs.
_target_: dshconf.apps.cli.demo.Demo
files:
  stats.py: |
    def median(values):
        ordered = sorted(values)
        middle = len(ordered) // 2
        return ordered[middle]
  test_stats.py: |
    import unittest

    from stats import median


    class Median(unittest.TestCase):
        def test_odd_count(self):
            self.assertEqual(median([5, 1, 3]), 3)

        def test_even_count(self):
            self.assertEqual(median([4, 1, 3, 2]), 2.5)
