from audit.models.erasures import Erasure, ErasureKey
from audit.models.relays import Relay
from audit.models.reviews import Review, ReviewItem

__all__ = ["Erasure", "ErasureKey", "Relay", "Review", "ReviewItem"]
