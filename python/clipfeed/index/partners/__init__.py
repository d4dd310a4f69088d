"""The files that a stream pairs with an index's samples: a second index, with a row for each sample."""

from clipfeed.index.partners.build import find_partners
from clipfeed.index.partners.table import Attached, Partners

__all__ = ["Attached", "Partners", "find_partners"]
