// Package settings reads a component's settings, with sizes and times spelled as `serve` spells them.
package settings

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/collector/confmap"

	"otel-evidence.example/collector/internal/policy"
)

var size = regexp.MustCompile(`^([0-9]{1,15}(?:\.[0-9]{1,9})?) ?(?:([kmgt])(i?))?b?$`)

// Read fills a pointer to a struct. A time.Duration in it takes `2d`, and a setting whose name ends
// in `_bytes` takes `512MiB`.
func Read(given *confmap.Conf, into any) error {
	plain := map[string]any{}
	if err := respell(given, reflect.TypeOf(into).Elem(), "", plain); err != nil {
		return err
	}
	if err := given.Merge(confmap.NewFromStringMap(plain)); err != nil {
		return err
	}
	return given.Unmarshal(into)
}

// respell puts the sizes and times of a struct into plain, as the Collector reads them.
func respell(given *confmap.Conf, config reflect.Type, prefix string, plain map[string]any) error {
	for i := range config.NumField() {
		field := config.Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("mapstructure"), ",")
		key := prefix + name
		var err error
		switch value := given.Get(key); {
		case field.Type.Kind() == reflect.Struct && field.Anonymous:
			err = respell(given, field.Type, prefix, plain)
		case name == "" || value == nil:
		case field.Type.Kind() == reflect.Struct:
			err = respell(given, field.Type, key+confmap.KeyDelimiter, plain)
		case field.Type == reflect.TypeFor[time.Duration]():
			plain[key], err = duration(name, spelled(value))
		case strings.HasSuffix(name, "_bytes"):
			plain[key], err = bytes(name, spelled(value))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func spelled(value any) string {
	if number, isFloat := value.(float64); isFloat {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

func duration(name, text string) (time.Duration, error) {
	// The Collector's own spelling counts nanoseconds, and nobody writes 11 days in seconds.
	if number, err := strconv.ParseInt(text, 10, 64); err == nil && number >= int64(time.Millisecond) {
		return time.Duration(number), nil
	}
	if length, isValid := policy.ParseDuration(text); isValid {
		return length, nil
	}
	length, err := time.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%s: %q is not a time, such as 30s or 2d", name, text)
	}
	return length, nil
}

func bytes(name, text string) (int, error) {
	if number, err := strconv.Atoi(text); err == nil {
		return number, nil
	}
	parts := size.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return 0, fmt.Errorf("%s: %q is not a size, such as 512MiB or 2GB", name, text)
	}
	number, _ := strconv.ParseFloat(parts[1], 64)
	base := 1000.0
	if parts[3] != "" {
		base = 1024
	}
	if parts[2] != "" {
		number *= math.Pow(base, float64(strings.Index("kmgt", parts[2])+1))
	}
	if number >= math.MaxInt {
		return 0, errors.New(name + ": is too large")
	}
	return int(number), nil
}
