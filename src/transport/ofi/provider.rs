//! Choosing among libfabric's providers and their devices.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};

use tercet_sys::libfabric::*;

use super::api::Api;
use crate::error::Result;
use crate::platform::signals;
use crate::transport::interface::wants_rdma;
use crate::transport::network::frame::LARGEST_FRAME;
use crate::{ensure, error};

/// Networks that are reached through nothing else. All devices of a node lead into the same one.
const NATIVE: [&str; 5] = ["cxi", "efa", "opx", "psm2", "gni"];
/// The best first. The rest, such as psm3 and udp, which take any Ethernet device, come last.
const GENERAL: [&str; 3] = ["verbs;ofi_rxm", "tcp", "tcp;ofi_rxm"];

#[derive(Clone, Debug, PartialEq)]
struct Candidate {
    provider: String,
    device: String,
    is_ipv6: bool,
}

impl Candidate {
    /// Lower is better.
    fn cost(&self) -> (bool, usize, bool) {
        let place = NATIVE.iter().chain(&GENERAL).position(|name| *name == self.provider);
        (self.device == "lo", place.unwrap_or(usize::MAX), self.is_ipv6)
    }
}

/// The ranks of a node take turns at the devices of a native network.
fn choose(candidates: &[Candidate], rank: u32) -> Option<&Candidate> {
    let best = candidates.iter().min_by_key(|candidate| candidate.cost())?;
    let mut equals: Vec<_> = candidates.iter().filter(|candidate| candidate.cost() == best.cost()).collect();
    equals.sort_by_key(|candidate| &candidate.device);
    equals.dedup();
    Some(if NATIVE.contains(&&*best.provider) { equals[rank as usize % equals.len()] } else { best })
}

/// # Safety
/// It must be null or a C string.
unsafe fn text(name: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if name.is_null() { String::new() } else { unsafe { CStr::from_ptr(name) }.to_string_lossy().into() }
}

pub struct Provider {
    pub api: Api,
    list: *mut fi_info,
    /// One of the list.
    pub info: *mut fi_info,
    pub name: String,
    pub device: String,
    pub inject_bytes: usize,
    pub largest_message: usize,
    pub receive_slots: usize,
    pub tag_mask: u64,
    pub has_rdma: bool,
    pub has_atomics: bool,
}

impl Provider {
    /// `FI_PROVIDER` and the providers' own variables narrow the choice.
    pub fn find(rank: u32) -> Result<Self> {
        let plain = Self::with(0, rank)?;
        // Asking for more at first would pass over a better provider that lacks it. All but cxi emulate atomics.
        let richer = [(FI_RMA | FI_ATOMIC, plain.name == "cxi"), (FI_RMA, !plain.uses_kernel())];
        let wanted = richer.into_iter().filter(|&(_, is_in_hardware)| wants_rdma(is_in_hardware));
        let mut found = wanted.filter_map(|(capabilities, _)| Self::with(capabilities, rank).ok());
        Ok(found.find(|it| (&it.name, &it.device) == (&plain.name, &plain.device)).unwrap_or(plain))
    }

    /// The best that has these capabilities besides messages.
    fn with(capabilities: u32, rank: u32) -> Result<Self> {
        let (api, mut list) = (Api::load()?, null_mut());
        // SAFETY: the library makes the hints with all their parts, and frees them.
        let status = unsafe {
            let hints = api.fi_dupinfo(null());
            ensure!(!hints.is_null(), NoMem, "libfabric has no memory");
            (*hints).caps = u64::from(FI_MSG | FI_TAGGED | capabilities) | FI_REMOTE_COMM;
            (*hints).mode = FI_CONTEXT | FI_CONTEXT2;
            (*(*hints).ep_attr).type_ = FI_EP_RDM;
            (*(*hints).tx_attr).msg_order = FI_ORDER_SAS.into();
            (*(*hints).rx_attr).msg_order = FI_ORDER_SAS.into();
            let domain = &mut *(*hints).domain_attr;
            (domain.threading, domain.resource_mgmt) = (FI_THREAD_DOMAIN, FI_RM_ENABLED);
            (domain.data_progress, domain.control_progress) = (FI_PROGRESS_MANUAL, FI_PROGRESS_MANUAL);
            // These bind only those who register memory. Without FI_MR_LOCAL, the provider does that for messages.
            domain.mr_mode = (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT) as i32;
            let status =
                signals::keeping_handlers(|| api.fi_getinfo(api.version(), null(), null(), 0, hints, &mut list));
            api.fi_freeinfo(hints);
            status
        };
        api.check("find a provider", status)?;
        let (name, device, inject_bytes, largest_message, receive_slots, tag_mask, has_rdma, has_atomics) =
            Default::default();
        let mut found = Self {
            api,
            list,
            info: list,
            name,
            device,
            inject_bytes,
            largest_message,
            receive_slots,
            tag_mask,
            has_rdma,
            has_atomics,
        };
        // SAFETY: the list lives as long as `found`, and each entry has all its parts.
        unsafe {
            let all = std::iter::successors(list.as_ref(), |info| info.next.as_ref());
            let infos: Vec<_> = all.filter(|info| (*info.ep_attr).max_msg_size >= LARGEST_FRAME).collect();
            let offer_of = |info: &&fi_info| Candidate {
                provider: text((*info.fabric_attr).prov_name),
                device: text((*info.domain_attr).name),
                is_ipv6: info.addr_format == FI_SOCKADDR_IN6,
            };
            let candidates: Vec<_> = infos.iter().map(offer_of).collect();
            let best = choose(&candidates, rank)
                .ok_or_else(|| error!(Other, "no provider of libfabric takes long messages"))?;
            let info = infos[candidates.iter().position(|candidate| candidate == best).unwrap_or(0)];
            (found.info, found.name, found.device) =
                (list.with_addr((&raw const *info).addr()), best.provider.clone(), best.device.clone());
            (found.inject_bytes, found.largest_message) = ((*info.tx_attr).inject_size, (*info.ep_attr).max_msg_size);
            found.receive_slots = (*info.rx_attr).size;
            found.tag_mask = u64::MAX.wrapping_shr((*info.ep_attr).mem_tag_format.leading_zeros());
        }
        found.has_rdma = capabilities & FI_RMA != 0;
        found.has_atomics = found.has_rdma && capabilities & FI_ATOMIC != 0;
        Ok(found)
    }

    pub fn uses_kernel(&self) -> bool {
        ["tcp", "net", "udp", "sockets"].contains(&self.name.split(';').next().unwrap_or_default())
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        // SAFETY: the list came from `fi_getinfo`.
        unsafe { self.api.fi_freeinfo(self.list) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fastest_network_that_leaves_the_node_is_chosen() {
        let chosen = |list: &str, rank| {
            let pairs = list.split(' ').filter_map(|pair| pair.split_once('@'));
            let candidate = |(provider, device): (&str, &str)| Candidate {
                provider: provider.into(),
                device: device.into(),
                is_ipv6: false,
            };
            choose(&pairs.map(candidate).collect::<Vec<_>>(), rank).unwrap().device.clone()
        };
        assert_eq!(chosen("psm3@a tcp@lo tcp;ofi_rxm@eth1 tcp;ofi_rxm@eth0", 1), "eth1");
        assert_eq!(chosen("tcp@eth0 verbs;ofi_rxd@ud verbs;ofi_rxm@mlx5_0 verbs;ofi_rxm@mlx5_1", 1), "mlx5_0");
        let slingshot = "tcp@hsn0 cxi@cxi0 cxi@cxi1 cxi@cxi0 cxi@cxi1";
        assert_eq!([0, 1, 2].map(|rank| chosen(slingshot, rank)), ["cxi0", "cxi1", "cxi0"]);
    }
}
