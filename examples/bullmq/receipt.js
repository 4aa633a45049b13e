import { UnrecoverableError } from "bullmq";

const { MAIL_URL = "http://127.0.0.1:8000", MAIL_KEY } = process.env;

/** A BullMQ processor. However often it runs for an order, one receipt goes out. */
export async function sendReceipt(job) {
  const { orderId, to } = job.data;
  const response = await fetch(`${MAIL_URL}/v1/messages`, {
    method: "POST",
    headers: {
      Authorization: `Bearer ${MAIL_KEY}`,
      "Content-Type": "application/json",
      // The order's id, not the job's: an order that is queued twice has two jobs.
      "Idempotency-Key": `receipt-${orderId}`,
    },
    body: JSON.stringify({ to, subject: `Your order ${orderId}`, text: "Thank you." }),
    signal: AbortSignal.timeout(30_000),
  });
  if (response.ok) return response.json();

  const problem = `sendledger answered ${response.status}: ${await response.text()}`;
  const refused = response.status >= 400 && response.status < 500;
  throw refused ? new UnrecoverableError(problem) : new Error(problem);
}
