"""The components that every learned state has. Changes and seasons join them where the data call for that."""

from remtide.statespace.components.base import Component
from remtide.statespace.components.level import Level
from remtide.statespace.components.noise import Noise
from remtide.statespace.components.swing import Swing
from remtide.statespace.components.trend import Trend
from remtide.support.errors import check_choice

# The level must come first.
COMPONENTS: list[Component] = [Level(), Trend(), Swing(), Noise()]


def standing_components() -> tuple[Component, ...]:
    return tuple(COMPONENTS)


def component_named(name: str) -> Component:
    by_name = {component.name: component for component in COMPONENTS}
    check_choice("A component of the state", name, by_name)
    return by_name[name]
