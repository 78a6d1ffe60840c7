//! This host's addresses.

use std::net::IpAddr;

pub fn own_addresses() -> Vec<IpAddr> {
    let (mut list, mut addresses) = (std::ptr::null_mut(), Vec::new());
    // SAFETY: the list is valid until it is freed, and each address has the type that its family names.
    unsafe {
        if libc::getifaddrs(&mut list) != 0 {
            return addresses;
        }
        for interface in std::iter::successors(list.as_ref(), |interface| interface.ifa_next.as_ref()) {
            let address = interface.ifa_addr;
            match address.as_ref().map(|address| address.sa_family.into()) {
                Some(libc::AF_INET) => {
                    addresses.push((*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes().into());
                }
                Some(libc::AF_INET6) => {
                    addresses.push((*address.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr.into())
                }
                _ => {}
            }
        }
        libc::freeifaddrs(list);
    }
    addresses
}
