"""The families that `model=` can name."""

from remtide.effects.family import Family
from remtide.likelihoods.actor import Actor
from remtide.likelihoods.ending import Ending
from remtide.likelihoods.multicast import Meeting, Multicast, Sending
from remtide.likelihoods.receiver import Receiver
from remtide.likelihoods.sender import Sender
from remtide.likelihoods.tie import Tie
from remtide.support.errors import check_choice

FAMILIES: list[Family] = [Tie(), Actor(), Sender(), Receiver(), Multicast(), Sending(), Ending()]


def family_named(name: str, directed: bool = True) -> Family:
    by_name = {family.name: family for family in FAMILIES}
    check_choice("model", name, by_name)
    return Meeting() if by_name[name] == Multicast() and not directed else by_name[name]


def families_in_words() -> str:
    return "; ".join(f'"{family.name}" ({family.meaning})' for family in FAMILIES) + "."
