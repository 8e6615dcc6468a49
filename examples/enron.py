"""The Enron study: two years of e-mail by month, and a forecast of January 2002."""

from studies import ENRON, arguments, enron_events, present

import remtide as rt

given = arguments(__doc__, "enron.csv.gz")
present(rt.fit_dynamic(enron_events(given.data), ENRON, batch="1mo", dynamics=given.dynamics), 1, given.out)
