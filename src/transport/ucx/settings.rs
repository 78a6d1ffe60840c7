//! What Tercet changes in UCX's configuration.

use crate::transport::network::frame::LARGEST_FRAME;

/// So that TCP takes a frame in one call. The kernel cuts that into buffers of a little under 64 KiB, and a last short
/// one costs as much as a full one.
const SEGMENT_KIB: usize = 127;
const _: () = assert!(LARGEST_FRAME + 2048 <= SEGMENT_KIB << 10);

/// Names and values, given the user's `UCX_*` variables. UCX warns of a setting for a transport that it does not open.
pub fn changes(variable: impl Fn(&str) -> Option<String>) -> Vec<(&'static str, String)> {
    // Shared memory is Tercet's own business, and a process never sends to itself.
    let wanted = variable("TLS").filter(|list| list != "all").unwrap_or_else(|| "^sm".into());
    let (is_negated, list) = wanted.strip_prefix('^').map_or((false, &*wanted), |list| (true, list));
    let others: Vec<_> = list.split(',').filter(|&name| name != "self").collect();
    let transports =
        if is_negated { format!("^{}", [&others[..], &["self"]].concat().join(",")) } else { others.join(",") };
    let mut changes = Vec::from_iter((!transports.is_empty()).then_some(("TLS", transports)));

    // RDMA devices are named with their ports, as in mlx5_0:1.
    let has_interface = variable("NET_DEVICES").is_none_or(|list| list.split(',').any(|device| !device.contains(':')));
    if has_interface && others.contains(&"tcp") != is_negated {
        let sizes = ["TCP_TX_SEG_SIZE", "TCP_RX_SEG_SIZE"];
        if sizes.iter().all(|name| variable(name).is_none()) {
            changes.extend(sizes.map(|name| (name, format!("{SEGMENT_KIB}K"))));
        }
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_choices_stand() {
        let changes_with = |name: &str, value: &str| {
            let changes = changes(|asked| (asked == name).then(|| value.into()));
            changes.into_iter().map(|(_, value)| value).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(changes_with("", ""), "^sm,self 127K 127K");
        assert_eq!(changes_with("TLS", "self,tcp"), "tcp 127K 127K");
        assert_eq!(changes_with("TLS", "rc,ud"), "rc,ud");
        assert_eq!(changes_with("TLS", "^tcp"), "^tcp,self");
        assert_eq!(changes_with("NET_DEVICES", "mlx5_0:1"), "^sm,self");
        assert_eq!(changes_with("TCP_RX_SEG_SIZE", "16K"), "^sm,self");
    }
}
