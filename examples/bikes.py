"""The bike study: rides among the 50 busiest stations by hour, and a forecast of the next day."""

from studies import BIKES, arguments, bike_events, present

import remtide as rt

given = arguments(__doc__, "bikes_2023_07.csv.gz")
period = 10 if given.paper else [10, 70]
present(rt.fit_dynamic(bike_events(given.data), BIKES, "1h", period, given.dynamics), 10, given.out)
