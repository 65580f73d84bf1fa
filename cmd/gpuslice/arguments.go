package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// flagsFirst lets flags stand anywhere, as with kubectl. The parser wants the command, then its
// flags, then its arguments.
func flagsFirst(app *cli.App, args []string) []string {
	takesValue := map[string]bool{}
	for _, command := range app.Commands {
		for _, flag := range command.Flags {
			_, isSwitch := flag.(*cli.BoolFlag)
			for _, name := range flag.Names() {
				takesValue[name] = !isSwitch
			}
		}
	}
	var flags, words []string
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			words = append(words, arg)
		case takesValue[strings.TrimLeft(arg, "-")] && i+1 < len(args):
			flags = append(flags, arg, args[i+1])
			i++
		case arg == "-ojson":
			flags = append(flags, "-o", "json")
		default:
			flags = append(flags, arg)
		}
	}
	if len(words) == 0 || app.Command(words[0]) == nil {
		return args
	}
	return slices.Concat(args[:1], words[:1], flags, words[1:])
}
