"""What the results of running code amount to. The steps in `engine/steps/` run it, and these modules judge it.

Each experiment runs the checks on one mixture of the base and the commit:

    module          source                      tests           shows whether
    checks.py       the commit's                the commit's    the change broke a check
    base_tests.py   the commit's                the base's      a test was bent to fit the change
    old_source.py   the base's                  the commit's    the new tests need the change
    hunks.py        the commit's, less a hunk   the commit's    any test needs that hunk

A check that writes a JUnit report is judged test by test, and any other as a whole. `summary.py` puts it all in words.
"""
