"""The ICEWS study: political events in India by month, among the top 50 actors and among all of them."""

from studies import ICEWS, arguments, present

import remtide as rt

given = arguments(__doc__, "icews_india_2018.csv.gz")
events = rt.read_events(given.data)
for name, chosen in (("top50", events.top_actors(50)), ("all", events)):
    present(rt.fit_dynamic(chosen, ICEWS, batch="1mo", dynamics=given.dynamics), 2, given.out and given.out / name)
