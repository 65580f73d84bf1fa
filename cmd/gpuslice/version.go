package main

import "runtime/debug"

// version is set by the Makefile, from git.
var version string

// buildVersion falls back on the module's version, which go install records.
func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}
