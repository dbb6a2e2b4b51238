package compose

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/go-viper/mapstructure/v2"
)

// topSettings are the top-level keys that outlast the merging of files.
type topSettings struct {
	Name  string `yaml:"name"`
	Knarr struct {
		Strategy  strategy `yaml:"strategy"`
		Namespace string   `yaml:"namespace"`
		Node      string   `yaml:"node"`
	} `yaml:"x-knarr"`
}

type volumeSettings struct {
	types.VolumeConfig
	Knarr struct {
		Size         string `yaml:"size"`
		StorageClass string `yaml:"storageClass"`
	} `yaml:"x-knarr"`
}

func typeOf(s section) any {
	switch s {
	case services:
		return &types.ServiceConfig{}
	case volumes:
		return &volumeSettings{}
	case networks:
		return &types.NetworkConfig{}
	case configs, secrets:
		return &types.FileObjectConfig{}
	}
	return &topSettings{}
}

// decode fills one of compose-go's types from untyped values.
func decode(value, target any) (err error) {
	defer recoverInto(&err)
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{
		Result: target, TagName: "yaml", Squash: true, DecodeHook: mapstructure.DecodeHookFuncValue(convert),
	})
	if err != nil {
		return err
	}
	return decoder.Decode(value)
}

// convert lets compose-go's types parse themselves, and reads numbers and booleans from
// text, which is all that a variable can give.
func convert(from, to reflect.Value) (any, error) {
	parsed := reflect.New(to.Type())
	if parser, ok := parsed.Interface().(interface{ DecodeMapstructure(any) error }); ok {
		err := parser.DecodeMapstructure(from.Interface())
		return parsed.Elem().Interface(), err
	}
	text, isText := from.Interface().(string)
	switch {
	case to.Kind() == reflect.String && (from.CanInt() || from.CanFloat() || from.Kind() == reflect.Bool):
		return fmt.Sprint(from.Interface()), nil
	case from.CanFloat() && (to.CanInt() || to.CanUint()):
		return nil, errors.New("it is not a whole number")
	case !isText:
	case to.Kind() == reflect.Bool:
		return parseBool(text)
	case to.CanInt() || to.CanUint():
		return strconv.ParseInt(text, 10, 32)
	case to.CanFloat():
		return strconv.ParseFloat(text, 32)
	}
	return from.Interface(), nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "y", "yes", "on":
		return true, nil
	case "n", "no", "off":
		return false, nil
	}
	return strconv.ParseBool(text)
}

// culprit names the value that did not decode, without quoting it.
func culprit(err error) string {
	if failed, ok := errors.AsType[*mapstructure.DecodeError](err); ok && strings.Contains(failed.Name(), ".") {
		return "the value of " + failed.Name()[strings.LastIndexByte(failed.Name(), '.')+1:]
	}
	return "the value"
}
