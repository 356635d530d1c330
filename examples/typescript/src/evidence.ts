// A producer of prompts, decisions and tool events: one span each, with flat attributes.
import { randomBytes } from "node:crypto";

import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import {
  AlwaysOnSampler,
  BasicTracerProvider,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-base";

import { DigestKey, type Json, signature } from "./digests.js";
import { bindWrites, type Write } from "./pairs.js";

type Fields = Record<string, string | number>;
type Arguments = Record<string, Json>;

export interface Tool<A extends Arguments> {
  name: string;
  writes(args: A): Write[];
}

export interface Receipt {
  permits: boolean;
  actionId: string;
  eventId: string;
}

const RECEIPT_MICROSECONDS = 300e6;
const newId = () => randomBytes(16).toString("hex");
const now = () => Date.now() * 1000;

export class Run {
  readonly #id = newId();
  readonly #key = new DigestKey(process.env.OTEL_EVIDENCE_KEY ?? "");
  readonly #provider: BasicTracerProvider;
  readonly #promptId = newId();

  constructor(
    private readonly component: string,
    private readonly principal: string,
    request: string,
  ) {
    // A provider of its own, so that the application's sampler and limits lose no evidence.
    this.#provider = new BasicTracerProvider({
      resource: resourceFromAttributes({ "service.name": component }),
      sampler: new AlwaysOnSampler(),
      spanLimits: { attributeCountLimit: Infinity, attributeValueLengthLimit: Infinity },
      spanProcessors: [new SimpleSpanProcessor(new OTLPTraceExporter())],
    });
    this.#emit("prompt", this.#promptId, {
      time: now(),
      "source.origin": "user_input",
      "content.digest": this.#key.digest("content", request),
    });
  }

  decide<A extends Arguments>(
    tool: Tool<A>,
    args: A,
    decision: { outcome: "allow" | "deny"; reason: string; policyVersion: string },
  ): Receipt {
    const receipt = { permits: decision.outcome === "allow", actionId: newId(), eventId: newId() };
    this.#emit("decision", receipt.eventId, {
      ...this.#bindings(tool, args),
      "action.id": receipt.actionId,
      "parent.id": this.#promptId,
      sources: this.#promptId,
      "decision.outcome": decision.outcome,
      "decision.reason": decision.reason,
      ...(receipt.permits && { "decision.expires": now() + RECEIPT_MICROSECONDS }),
      "policy.version": decision.policyVersion,
      "writes.max": 1,
    });
    return receipt;
  }

  // `work` gets the context token, to send to the target's witness.
  async call<A extends Arguments, R>(
    tool: Tool<A>,
    args: A,
    receipt: Receipt,
    work: (token: string) => Promise<R>,
  ): Promise<R> {
    // From the arguments in hand, never from the receipt, or no change could show.
    const { pairs: _onlyOnDecisions, ...bindings } = this.#bindings(tool, args);
    const kinds = [...new Set(tool.writes(args).map(({ target }) => target.split(":")[0]))];
    const eventId = newId();
    let status = "error";
    try {
      const result = await work(["v1", this.#id, receipt.actionId, eventId, this.#key.id].join("~"));
      status = "ok";
      return result;
    } finally {
      this.#emit("tool", eventId, {
        ...bindings,
        "action.id": receipt.actionId,
        "parent.id": receipt.eventId,
        "tool.status": status,
        // With these, a witness that was watching can show that a failure wrote nothing.
        ...(status === "error" && { "target.kinds": kinds.sort().join(), "tool.ended": now() }),
      });
    }
  }

  async end(): Promise<void> {
    await this.#provider.shutdown();
  }

  #bindings<A extends Arguments>(tool: Tool<A>, args: A): Fields {
    return {
      time: now(),
      principal: this.principal,
      operation: tool.name,
      "arguments.digest": this.#key.digest("arguments", args),
      ...bindWrites(this.#key, tool.writes(args)),
    };
  }

  #emit(stage: string, eventId: string, fields: Fields): void {
    const event = {
      "schema.version": 1,
      stage,
      "event.id": eventId,
      component: this.component,
      "run.id": this.#id,
      "key.id": this.#key.id,
      ...fields,
    };
    const attributes: Fields = Object.fromEntries(
      Object.entries(event).map(([name, value]) => [`evidence.${name}`, value]),
    );
    const seed = process.env.OTEL_EVIDENCE_SIGNING_KEY;
    if (seed) attributes["evidence.signature"] = signature(seed, attributes);
    this.#provider.getTracer("evidence").startSpan(`evidence ${stage}`, { attributes }).end();
  }
}
