"""Runs one workflow, and fails its activity once after the enqueue, so that Temporal retries it."""

import argparse
import asyncio
import logging
import os
import sys
from contextlib import closing
from uuid import uuid4

from receipts import Checkout, Order, Receipts
from temporalio import activity
from temporalio.client import Client, WorkflowFailureError
from temporalio.worker import Worker

from sendledger import SendLedger

QUEUE = "demo-receipts"


class FailingOnce(Receipts):
    @activity.defn
    async def send_receipt(self, order: Order) -> str:
        print(f"try {activity.info().attempt}")
        message_id = await super().send_receipt(order)
        if activity.info().attempt == 1:
            raise RuntimeError("forced failure after the enqueue")
        return message_id


class OneLine(logging.Handler):
    """Shows the activity's log and failures without their tracebacks."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        print(f"  failed: {error}" if error else f"  {record.getMessage()}")


async def check_out(mail: SendLedger, order: Order) -> int:
    client = await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"))
    activities = [FailingOnce(mail).send_receipt]
    async with Worker(client, task_queue=QUEUE, workflows=[Checkout], activities=activities):
        try:
            await client.execute_workflow(Checkout.run, order, id=str(uuid4()), task_queue=QUEUE)
        except WorkflowFailureError:
            print("workflow failed")
            return 1
    print("workflow completed")
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("order_id")
    parser.add_argument("address")
    args = parser.parse_args()

    activity.logger.activity_info_on_message = False
    activity.logger.base_logger.addHandler(OneLine())
    activity.logger.setLevel(logging.INFO)
    with closing(SendLedger.from_config()) as mail:
        sys.exit(asyncio.run(check_out(mail, Order(args.order_id, args.address))))
