"""The first pass of a fit with a half-life."""

from streamols._core.moments.discounting import summarise_discounted
from streamols._model.encoding import Encoded
from streamols._model.summary import Summary
from streamols._passes.fitting import Summing, batch_summary


class Discounting(Summing):
    """Each batch is discounted from its own end, and a merge ages the earlier part."""

    needs_order = "half_life"
    takes_sparse = False

    def on_batch(self, encoded: Encoded) -> Summary:
        spec = encoded.design.spec
        half_life, n_threads = spec.options.half_life, spec.options.n_threads
        assert half_life is not None
        moments = summarise_discounted(
            encoded.rows, half_life, spec.allow_missing, n_threads, exact=bool(spec.instruments)
        )
        return batch_summary(encoded, moments)

    def finish(self, whole: Summary) -> Summary:
        return super().finish(whole).without_faded_levels()
