"""Who counts as one client, for limits on requests."""

import ipaddress


def network_of(client_ip: str) -> str:
    """One IPv6 customer has a whole /64 to choose addresses from. Raises `ValueError`."""
    ip = ipaddress.ip_address(client_ip.strip())
    if isinstance(ip, ipaddress.IPv6Address):
        return str(ip.ipv4_mapped or ipaddress.IPv6Network((int(ip), 64), strict=False))
    return str(ip)
