"""The Python API, and the only way from the commands and the viewer to a database.

Beside `Database`, this exports the values that they hand to it or get from it.
"""

from rq.api.database import AnalysisKeywords, Database, Keywords, connect, parse_mask
from rq.query.filters.filter import Filter
from rq.query.filters.keywords import FLAGS, AllOf, FilterKeywords, as_arguments, flag_name, parse_filter
from rq.query.filters.ranges import parse_turns
from rq.query.listing import MATCH_KINDS, Listing
from rq.query.ordering import Order
from rq.store.conversations import PARTS
from rq.store.labels import LABELS
from rq.store.record import RECORD_KEYS, RECORD_KINDS, Rollout

__all__ = [
    "FLAGS",
    "LABELS",
    "MATCH_KINDS",
    "PARTS",
    "RECORD_KEYS",
    "RECORD_KINDS",
    "AllOf",
    "AnalysisKeywords",
    "Database",
    "Filter",
    "FilterKeywords",
    "Keywords",
    "Listing",
    "Order",
    "Rollout",
    "as_arguments",
    "connect",
    "flag_name",
    "parse_filter",
    "parse_mask",
    "parse_turns",
]
