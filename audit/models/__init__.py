from audit.models.erasures import Erasure, ErasureKey
from audit.models.relays import Derivation, Relay
from audit.models.reviews import Review, ReviewItem

__all__ = ["Derivation", "Erasure", "ErasureKey", "Relay", "Review", "ReviewItem"]
