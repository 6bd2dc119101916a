"""The flags and options of a run of triage. It has spec's agent and model, unless a flag names `triage`."""

from collections.abc import Mapping
from typing import TypeVar

from msgspec.structs import replace

from sequantd.model.options import EvidenceOptions, Flags, Options, PullRequestOptions
from sequantd.model.phases import SPEC, TRIAGE

T = TypeVar("T")
PRIORITY = 1_000_000_000  # the highest, since a person is waiting for the answer


def flags_for_triage(given: Flags) -> Flags:
    """Return the flags of a run that has only spec, whose place triage then takes."""
    return Flags(
        phases=(SPEC,),
        quality_loop=False,
        pr=False,
        rebase=False,
        reactions=False,
        mcp=False,
        priority=PRIORITY,
        timeout=given.timeout,
        retry=given.retry,
        auto_wait=given.auto_wait,
        max_cost=given.max_cost,
        agent=given.agent,
        phase_agents=_as_spec(given.phase_agents),
        models=_as_spec(given.models),
        efforts=_as_spec(given.efforts),
    )


def flags_for_issues(given: Flags) -> Flags:
    """Return the flags of the runs that triage queues, without what is only for triage itself."""
    return replace(
        given,
        phase_agents=_without_triage(given.phase_agents),
        models=_without_triage(given.models),
        efforts=_without_triage(given.efforts),
    )


def options_for_triage(of_spec: Options, spent: float) -> Options:
    """Return the options of a run that only reads. The cost limit is for this run, whatever earlier ones `spent`."""
    config = replace(of_spec.config_of(SPEC), name=TRIAGE, own_prompt=False)
    limit = of_spec.max_cost_usd
    return replace(
        of_spec,
        phases=(TRIAGE,),
        catalogue=(config, *(each for each in of_spec.catalogue if each.name != TRIAGE)),
        max_cost_usd=None if limit is None else round(spent + limit, 8),
        setup=(),
        checks=(),
        copy=(),
        services=(),
        slots=None,
        comments=False,
        evidence=EvidenceOptions(),
        pull_request=PullRequestOptions(),
    )


def _as_spec(by_phase: Mapping[str, T] | None) -> dict[str, T] | None:
    if by_phase and TRIAGE in by_phase:
        return {**(_without_triage(by_phase) or {}), SPEC: by_phase[TRIAGE]}
    return _without_triage(by_phase)


def _without_triage(by_phase: Mapping[str, T] | None) -> dict[str, T] | None:
    return {phase: value for phase, value in (by_phase or {}).items() if phase != TRIAGE} or None
