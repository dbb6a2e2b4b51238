package release

// The payload's files that have a fixed name.
const (
	ManifestFile   = "manifest.json"
	CrictlFile     = "crictl.zst"
	GatewayAPIFile = "gateway-api.zst"
	LicensesFile   = "licenses.zst"
)

// Manifest lists what a node needs from the payload. The build writes it, and package payload reads it.
type Manifest struct {
	// Supervisor is needed first, and so is unpacked on its own.
	Supervisor Program   `json:"supervisor"`
	Programs   []Program `json:"programs"`
	Images     []Image   `json:"images"`
}

// Program is an executable that is unpacked into the data directory.
type Program struct {
	Name string `json:"name"`
	// SHA256 is the hash of the unpacked program, in hex.
	SHA256 string `json:"sha256"`
	CNI    bool   `json:"cni,omitempty"`
	// Base names an earlier program, which is the dictionary that this one is compressed with.
	Base string `json:"base,omitempty"`
}

// File is the program's name in the payload.
func (p Program) File() string { return p.Name + ".zst" }

// Image is an OCI archive of one or more images.
type Image struct {
	Name string `json:"name"`
	// SHA256 is the hash of the archive, in hex.
	SHA256 string `json:"sha256"`
}

// File is the archive's name in the payload.
func (i Image) File() string { return i.Name + ".tar" }
