"""An example or two for each command's `--help`."""

EXAMPLES = {
    "enqueue": ("123 124", "fix-typo.md --max-cost 5", "12 13 14 --stacked"),
    "run": ("123", "123 --max-cost 5 --approve plan"),
    "triage": ("12 13 14", "--label backlog --post", "--label backlog --enqueue --max-cost 5"),
    "status": ("--watch", "123"),
    "tail": ("123 -n 50", "--type qa_verdict --json"),
    "logs": ("123", "123 --failed", "123 --transcript exec"),
    "prompt": ('123 "use the existing retry helper"', '123 "what is left?" --type query --wait 60'),
    "wait": ("123 --timeout 3600",),
    "cancel": ("123",),
    "retry": ("123", "123 --from qa", "123 --max-cost 20"),
    "ready": ("123 --policy a-plus",),
    "adopt": ("456", "456 --max-cost 5 --wait"),
    "pause": ("",),
    "resume": ("--now",),
    "approve": ("123", '123 -m "but do not drop the table"'),
    "reject": ('123 -m "we no longer need this"',),
    "take": ("123",),
    "release": ('123 -m "Handle the empty file"',),
    "path": ("123",),
    "diff": ("123 --stat",),
    "stats": ("--since 7d", "--label bug --csv"),
    "backtest": ("--dry-run", '--compare default --compare "--phases exec" --max-total-cost 40'),
    "dashboard": ("--port 3456",),
    "serve": ("-C ~/src/widgets",),
    "doctor": ("",),
    "init": ("",),
    "import": (".sequant/state.json",),
    "check": ("--base develop",),
    "merge-check": ("123 124",),
    "clean": ("--dry-run",),
    "rebuild": ("",),
    "repair": ("",),
    "demo": ("",),
    "intake": ("list",),
    "intake add": ("--label sequant --max-cost 5",),
    "intake list": ("",),
    "intake remove": ("--label sequant",),
    "service": ("install",),
    "service install": ("",),
    "service uninstall": ("",),
    "service start": ("",),
    "service stop": ("",),
    "service restart": ("--drain",),
}


def epilog(command: str) -> str:
    """Return the end of a command's help."""
    lines = [f"  sequantctl {command} {arguments}".rstrip() for arguments in EXAMPLES[command]]
    heading = "Examples:" if len(lines) > 1 else "Example:"
    return "\n".join(["\b", heading, *lines])  # the \b keeps typer from joining the lines
