"""A Temporal activity that sends a receipt, and a workflow that calls it."""

from dataclasses import dataclass
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.exceptions import ApplicationError

with workflow.unsafe.imports_passed_through():
    from sendledger import Email, InvalidMessage, KeyConflict, SendLedger


@dataclass
class Order:
    id: str
    buyer: str


class Receipts:
    def __init__(self, mail: SendLedger) -> None:
        self.mail = mail

    @activity.defn
    async def send_receipt(self, order: Order) -> str:
        """However often it runs for an order, one receipt goes out. Returns the message's id."""
        try:
            email = Email(to=order.buyer, subject=f"Your order {order.id}", text="Thank you.")
            # The order's id, not the run's: a workflow that is reset or restarted has a new run id.
            message = await self.mail.enqueue_async(email, key=f"receipt-{order.id}")
        except (InvalidMessage, KeyConflict) as error:
            kind = type(error).__name__
            raise ApplicationError(str(error), type=kind, non_retryable=True) from error
        activity.logger.info("message %s, created: %s", message.id, message.created)
        return message.id


@workflow.defn
class Checkout:
    @workflow.run
    async def run(self, order: Order) -> str:
        # By default, Temporal retries every other error without limit.
        return await workflow.execute_activity_method(
            Receipts.send_receipt, order, start_to_close_timeout=timedelta(seconds=30)
        )
