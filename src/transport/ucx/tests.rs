use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use super::api::{CONSTANTS, FIELDS, PADDING};

const PROTOTYPES: &str = "
    typedef const ucp_request_param_t *options;
    const char *ucs_status_string(ucs_status_t);
    void ucp_get_version(unsigned *, unsigned *, unsigned *);
    ucs_status_t ucp_config_read(const char *, const char *, ucp_config_t **);
    ucs_status_t ucp_config_modify(ucp_config_t *, const char *, const char *);
    void ucp_config_release(ucp_config_t *);
    ucs_status_t ucp_init_version(unsigned, unsigned, const ucp_params_t *, const ucp_config_t *, ucp_context_h *);
    void ucp_cleanup(ucp_context_h);
    ucs_status_t ucp_worker_create(ucp_context_h, const ucp_worker_params_t *, ucp_worker_h *);
    void ucp_worker_destroy(ucp_worker_h);
    ucs_status_t ucp_worker_query(ucp_worker_h, ucp_worker_attr_t *);
    void ucp_worker_release_address(ucp_worker_h, ucp_address_t *);
    ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h, const ucp_am_handler_param_t *);
    unsigned ucp_worker_progress(ucp_worker_h);
    ucs_status_t ucp_worker_get_efd(ucp_worker_h, int *);
    ucs_status_t ucp_worker_arm(ucp_worker_h);
    ucs_status_t ucp_ep_create(ucp_worker_h, const ucp_ep_params_t *, ucp_ep_h *);
    void *ucp_ep_close_nbx(ucp_ep_h, options);
    void *ucp_am_send_nbx(ucp_ep_h, unsigned, const void *, size_t, const void *, size_t, options);
    void *ucp_am_recv_data_nbx(ucp_worker_h, void *, void *, size_t, options);
    ucs_status_t ucp_request_check_status(void *);
    void ucp_request_free(void *);
    typedef void (*ucp_err_handler_cb_t)(void *, ucp_ep_h, ucs_status_t);
    typedef ucs_status_t (*ucp_am_recv_callback_t)(void *, const void *, size_t, void *, size_t,
                                                   const ucp_am_recv_param_t *);
";

/// The headers are those beside TERCET_UCX_LIBRARY, or else the system's.
#[test]
fn layouts_constants_and_prototypes_match_the_headers() {
    let chosen = crate::config::UCX_LIBRARY.text();
    let headers = Path::new(&chosen).ancestors().nth(2).unwrap_or(Path::new("/usr")).join("include");
    if !headers.join("ucp/api/ucp.h").exists() {
        return eprintln!("skipped: no UCX headers (Debian: libucx-dev)");
    }
    let mut claims = vec!["sizeof(ucs_status_t) == 1".to_owned()];
    claims.extend(CONSTANTS.iter().map(|(name, value)| format!("{name} == {value}")));
    for (structure, field, offset, size) in FIELDS {
        claims.push(format!(
            "offsetof({structure}, {field}) == {offset} && sizeof((({structure} *)0)->{field}) == {size}"
        ));
        claims.push(format!("sizeof({structure}) <= {PADDING}"));
    }
    let mut source = format!("#include <stddef.h>\n#include <ucp/api/ucp.h>\n{PROTOTYPES}");
    source.extend(claims.iter().map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n")));
    let mut compiler = Command::new("cc");
    compiler.arg("-I").arg(headers).args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped());
    let mut compiler = compiler.spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
}
