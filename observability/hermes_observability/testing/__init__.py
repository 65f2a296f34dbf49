"""The delivery contract that every destination of ours passes, for the pytest suite of yours.

    class TestWebhook(DeliveryContract):
        @pytest.fixture
        def backend(self):
            return MyBackend()

The tests put spans into a real journal, and deliver them with the code that runs inside Hermes.
"""

from hermes_observability.testing.contract import Backend, DeliveryContract, sample_turns

__all__ = ["Backend", "DeliveryContract", "sample_turns"]
