package decision

// These causes of doubt, like UntrustedForwarder, mean that a record's address
// may not be the client's. Only a log has them.
const (
	// MaskedAddress is an address whose low bits were cleared for privacy.
	MaskedAddress = "masked_address"
	// HostName is a name that the server looked up, and logged in place of the address.
	HostName = "host_name"
	// CutOff is a line that lacks its end, where a forwarded field or part of the address may have stood.
	CutOff = "cut_off"
	// NoAddress is an address that is missing, hashed or otherwise unreadable.
	NoAddress = "no_address"
)
