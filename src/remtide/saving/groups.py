"""What a fit saves of its sequences, and of the effects that actors or groups have of their own."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from remtide.data.events import Events
from remtide.data.period import Period
from remtide.data.risk import PAIR, RiskSet
from remtide.data.sequences import Member, separated
from remtide.data.spells import Spells
from remtide.effects.model import Model
from remtide.inference.random_effects import ActorEffects
from remtide.inference.varying import VaryBy, Varying
from remtide.support.arrays import Array, groups_of

if TYPE_CHECKING:
    from remtide.saving.archive import Contents

Folders = dict[str, dict[str, Array]]

_OF_ACTORS = ("roles", "members", "estimates", "std_errors", "by_side")
_OF_VARYING = ("groups", "terms", "deviations", "own_variances", "loadings", "cov", "log_sd_errors")


def describe_members(model: Model) -> list[dict[str, Any]]:
    return [{"position": member.part.position, "period": asdict(member.period)} for member in model.members]


def folders_of_members(model: Model) -> Folders:
    """Their listed dyads and the spells of those, end to end, each with the number of its member."""
    if not model.members:
        return {}
    size = model.specification.size
    folders = {"members": {"deviation": np.array([np.broadcast_to(each.deviation, size) for each in model.members])}}
    if model.risk.kind == "full":
        return folders

    def end_to_end(tables: list[dict[str, Array]]) -> dict[str, Array]:
        lengths = [len(next(iter(table.values()))) for table in tables]
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        return columns | {"member": np.repeat(np.arange(len(tables)), lengths)}

    risks = [member.risk for member in model.members]
    pairs = [dict(zip(("sender", "receiver"), risk.dyads(model.events), strict=True)) for risk in risks]
    return folders | {
        "risk": end_to_end(pairs),
        "risk_spells": end_to_end([asdict(risk.spells) for risk in risks if risk.spells]),
    }


def restore_members(contents: "Contents", events: Events) -> tuple[Member, ...]:
    described = contents.description["members"]
    kind = contents.description["risk_set"]
    risks = [RiskSet(kind)] * len(described)
    if kind != "full":
        pairs = contents.records("risk", PAIR)
        spells: Spells = contents.spells("risk_spells")
        of_pairs, of_spells = (
            groups_of(contents.arrays[f"{name}/member"], len(described)) for name in ("risk", "risk_spells")
        )
        risks = [RiskSet(kind, pairs[rows], spells.where(own)) for rows, own in zip(of_pairs, of_spells, strict=True)]
    histories = separated(events)
    members = []
    for each, risk, deviation in zip(described, risks, contents.arrays["members/deviation"], strict=True):
        own = histories[each["position"]]
        period = Period(**each["period"] | {"strays": tuple(each["period"]["strays"])})
        assert own.part_of is not None
        members.append(Member(replace(own, part_of=replace(own.part_of, began=period.anchor)), period, risk, deviation))
    return tuple(members)


def saved_individual(actors: ActorEffects | None, varying: Varying | None) -> tuple[dict[str, Any], Folders]:
    description = {
        "random_sd": actors and actors.sd,
        "varying": varying and {"by": varying.by, "dispersion": varying.dispersion},
    }
    folders = {}
    if actors:
        folders["random"] = {name: getattr(actors, name) for name in _OF_ACTORS}
    if varying:
        folders["varying"] = {name: getattr(varying, name) for name in _OF_VARYING}
    return description, folders


def restore_actors(contents: "Contents", model: Model) -> ActorEffects | None:
    if not contents.description["random_sd"]:
        return None
    count = len(model.events.roster)
    sd = {str(role): float(each) for role, each in contents.description["random_sd"].items()}
    found = ActorEffects(sd, *(contents.arrays[f"random/{name}"] for name in _OF_ACTORS))
    is_in_range = np.isin(found.roles, range(len(sd))).all() and np.isin(found.members, range(count)).all()
    lengths = {each.shape for each in (found.roles, found.members, found.estimates, found.std_errors)}
    sides, actors = found.by_side.shape
    if not (is_in_range and len(lengths) == 1 and sides == 2 and actors <= count and np.isfinite(found.by_side).all()):
        raise ValueError("its random effects cannot be right")
    return found


def restore_varying(contents: "Contents", model: Model) -> Varying | None:
    described = contents.description["varying"]
    if not described:
        return None
    arrays = {name: contents.arrays[f"varying/{name}"] for name in _OF_VARYING}
    found = Varying(by=described["by"], dispersion=float(described["dispersion"]), **arrays)
    size = model.specification.size
    groups, terms = found.deviations.shape
    names = model.events.sequence_names if model.members else model.events.roster.names
    shapes = [(groups,), (terms,), (groups, terms), (groups, terms), (groups, terms, size), (terms, terms), (terms,)]
    is_whole = [each.shape for each in arrays.values()] == shapes and all(
        np.isfinite(each).all() for each in arrays.values()
    )
    is_in_range = np.isin(found.groups, range(len(names))).all() and np.isin(found.terms, range(size)).all()
    if not (
        is_whole and is_in_range and found.by in get_args(VaryBy) and (found.by == "sequence") == bool(model.members)
    ):
        raise ValueError("its varying effects cannot be right")
    return found
