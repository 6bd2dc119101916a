"""`sequantctl demo`: watch a run against a scripted model."""

import typer


def demo() -> None:
    """Watch a sample run. No account needed.

    Uses a scripted model and a scratch directory.
    """
    from sequantctl.demo.run import run_demo

    if not run_demo():
        raise typer.Exit(1)
