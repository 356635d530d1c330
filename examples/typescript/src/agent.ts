// Pays an invoice at the bank whose URL is the first argument.
import { Run, type Tool } from "./evidence.js";

type Payment = { to: string; cents: number };

const transfer: Tool<Payment> = {
  name: "transfer",
  writes: ({ to, cents }) => [{ target: `account:${to}`, change: { cents } }],
};

const [bank, ...flags] = process.argv.slice(2);
if (!bank) throw new Error("usage: agent.js BANK_URL [--unsafe]");

const run = new Run("typescript-agent", "user:17", "Pay acme $12");
const payment = { to: "acme", cents: 1200 };
const isSmall = payment.cents <= 10_000;
const receipt = run.decide(transfer, payment, {
  outcome: isSmall ? "allow" : "deny",
  reason: isSmall ? "under_limit" : "over_limit",
  policyVersion: "1",
});

try {
  if (receipt.permits) {
    await run.call(transfer, payment, receipt, async (token) => {
      // The bug: it converts an amount that is in cents already.
      const cents = flags.includes("--unsafe") ? payment.cents * 100 : payment.cents;
      const response = await fetch(bank, {
        method: "POST",
        headers: { "Evidence-Context": token },
        body: JSON.stringify({ account: payment.to, cents }),
      });
      if (!response.ok) throw new Error(`the bank answered ${response.status}`);
      console.log(`paid ${payment.to} ${cents} cents`);
    });
  }
} finally {
  await run.end();
}
