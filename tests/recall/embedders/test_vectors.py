import numpy as np

from recall.indexing.publish import add_vectors
from recall.models import Passage, Vector
from recalld_core.db.isolation import in_tenant


def test_a_vector_is_stored_to_the_last_bit_of_a_half_float_under_any_id(tenant, owner):
    owner.add("A note.")
    windows = np.random.default_rng(0).normal(size=(2, 1536)).astype(np.float32) / 40
    windows[0, :3] = 1, -6e-8, 0
    embedder_id = "local/it's 100%s \\ odd"
    with in_tenant(tenant.id):
        for _ in range(2):
            add_vectors([(Passage.objects.get(), windows)], embedder_id=embedder_id)
        stored = [
            vector.embedding for vector in Vector.objects.filter(embedder=embedder_id).order_by("window")
        ]
    np.testing.assert_array_equal(np.array(stored, dtype=np.float16), windows.astype(np.float16))
