package runtime

import "k8s.io/apimachinery/pkg/util/version"

// Version names a runtime.
type Version struct{ Name, Number string }

func (v Version) String() string { return v.Name + " " + v.Number }

// atLeast is false for a runtime that we don't know, which then gets the way that works anywhere.
func (v Version) atLeast(containerd, crio string) bool {
	have, err := version.ParseGeneric(v.Number)
	least, known := map[string]string{"containerd": containerd, "cri-o": crio}[v.Name]
	return err == nil && known && have.AtLeast(version.MustParseGeneric(least))
}

// Supported reports whether the runtime has NRI on by default, and CDI.
func (v Version) Supported() bool { return v.atLeast("2.0", "1.30") }

// InjectsCDI reports whether the runtime acts on NRI's CDI requests. Older ones drop them.
func (v Version) InjectsCDI() bool { return v.atLeast("2.1", "1.34") }

// Validates reports whether the runtime has NRI's validation. Older ones turn away a plugin
// that asks for it.
func (v Version) Validates() bool { return v.atLeast("2.2", "1.34") }
