package evidencepartitionprocessor

// Config holds the processor's settings.
type Config struct {
	// ForeignToolSpans also sends the validators the tool spans of frameworks, and what covers them,
	// so that a tool call with no evidence gets a verdict.
	ForeignToolSpans bool `mapstructure:"foreign_tool_spans"`
	// Strip leaves on each span only what validators read.
	Strip bool `mapstructure:"strip"`

	// Prevents unkeyed literals, so that settings can be added.
	_ struct{}
}
