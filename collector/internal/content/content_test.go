package content

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"otel-evidence.example/collector/internal/contract"
	et "otel-evidence.example/collector/internal/evidencetest"
)

// tests/content plants markers in every dialect, and sends them through the real Collector.

func stripped(rules Rules, attributes et.Attributes) et.Attributes {
	traces := et.Traces(attributes)
	New(rules).Traces(traces)
	return et.Spans(traces)[0].Attributes().AsRaw()
}

func TestNamesMatchAsPatternsDo(t *testing.T) {
	sources := []string{"ai", "a*z", "*.secret", "llm.*", "llm", "user.*.id", "exactly.this"}
	set, patterns := newNames(sources), contract.NewPatterns(sources)
	for _, name := range []string{"", "a", "ai", "ai.", "az", "abcz", "x.secret", "llm", "llm.", "llm.a", "llmx", "user.1.id", "user.id", "exactly.this", "exactly.that"} {
		assert.Equal(t, patterns.Matches(name), set.has(name), name)
	}
}

func TestKeysThatShareASlotAreToldApart(t *testing.T) {
	content, plain := "llm.a.x.b.value", "lib.a.x.b.value"
	require.Equal(t, slotOf(content), slotOf(plain))
	assert.Equal(t, et.Attributes{plain: 1.5, KeyStripped: "content"}, stripped(Rules{Content: true}, et.Attributes{content: 1.5, plain: 1.5}))
}

func TestAnAdminAddsNamesSparesSomeOrKeepsOnlyThose(t *testing.T) {
	read := et.Attributes{"logfire.msg_template": "Function: {name}", "name": "pay", "evidence.run.id": "r"}
	span := read.With("app.note", "a").With("http.route", "/").With("input", "b")
	assert.Equal(t, read.With("http.route", "/").With(KeyStripped, "content,attributes"),
		stripped(Rules{Content: true, Also: []string{"app.*", "logfire.*", "name"}}, span))
	assert.Equal(t, span, stripped(Rules{Content: true, Keep: []string{"input"}}, span))
	assert.Equal(t, read.With("app.note", "a").With(KeyStripped, "attributes"),
		stripped(Rules{KeepOnly: true, Keep: []string{"app.*"}}, span))
	assert.Equal(t, et.Attributes{KeyStripped: "attributes"}, stripped(Rules{KeepOnly: true}, et.Attributes{"name": "ann", "source": "x"}))
}

func TestAnErrorThatRisesFromAToolGoesFromLaterSpansOfItsTraceAlone(t *testing.T) {
	stripper := New(Rules{Content: true})
	message := func(trace byte, attributes et.Attributes) string {
		traces := et.Traces(attributes)
		span := et.Spans(traces)[0]
		span.SetTraceID([16]byte{trace})
		span.Status().SetMessage("no customer ann")
		stripper.Traces(traces)
		return span.Status().Message()
	}
	assert.Empty(t, message(1, et.Attributes{"openinference.span.kind": "TOOL"}))
	assert.Empty(t, message(1, et.Attributes{"http.route": "/"}))
	assert.NotEmpty(t, message(1, et.Attributes{"evidence.action.id": "a", "evidence.verdict.result": "violation"}))
	assert.NotEmpty(t, message(2, et.Attributes{"http.route": "/"}))

	for trace, code := range map[byte]ptrace.StatusCode{3: ptrace.StatusCodeError, 4: ptrace.StatusCodeUnset} {
		evidence := et.Traces(et.Attributes{"evidence.stage": "tool", "evidence.action.id": "a"})
		et.Spans(evidence)[0].SetTraceID([16]byte{trace})
		et.Spans(evidence)[0].Status().SetCode(code)
		stripper.Traces(evidence)
	}
	assert.Empty(t, message(3, et.Attributes{"http.route": "/"}))
	assert.NotEmpty(t, message(4, et.Attributes{"http.route": "/"}))
}

func TestKeepOnlyTakesTheBodyOfAnOrdinaryLog(t *testing.T) {
	for rules, wanted := range map[*Rules]any{{Content: true}: "paid ann", {KeepOnly: true}: nil} {
		logs := plog.NewLogs()
		record := logs.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
		record.Body().SetStr("paid ann")
		New(*rules).Logs(logs)
		assert.Equal(t, wanted, record.Body().AsRaw())
	}
}

func BenchmarkSpansWithNoContent(b *testing.B) {
	shared := et.Attributes{"server.address": "a", "server.port": 1, "thread.id": 1, "network.protocol.version": "1", "session.id": "s"}
	web, model := shared, shared
	for _, key := range []string{"http.request.method", "http.route", "http.response.status_code", "url.path", "url.scheme", "user_agent.original"} {
		web = web.With(key, "x")
	}
	for _, key := range []string{"operation.name", "provider.name", "request.model", "response.id", "usage.input_tokens", "usage.output_tokens"} {
		model = model.With("gen_ai."+key, "x")
	}
	traces, stripper := et.Traces(web, model, web, model, web, model, web, model, web, model), New(Rules{Content: true})
	size := new(ptrace.ProtoMarshaler).TracesSize(traces)
	for b.Loop() {
		stripper.Traces(traces)
	}
	require.Equal(b, size, new(ptrace.ProtoMarshaler).TracesSize(traces))
}

func TestANameLosesThePathOfARemovedURL(t *testing.T) {
	for name, wanted := range map[string]string{
		"GET /accounts/ann@x":   "GET",
		"GET /accounts/ann%40x": "GET",
		"GET /accounts/{name}":  "GET /accounts/{name}",
		"GET /accounts":         "GET /accounts",
	} {
		traces := et.Traces(et.Attributes{
			"evidence.action.id": "a", "http.url": "http://bank/accounts/ann%40x?a=1", "http.route": "/accounts",
		})
		et.Spans(traces)[0].SetName(name)
		New(Rules{Content: true}).Traces(traces)
		assert.Equal(t, wanted, et.Spans(traces)[0].Name())
	}
}
