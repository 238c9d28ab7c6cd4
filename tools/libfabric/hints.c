// SPDX-License-Identifier: MIT
/* The provider's attributes, and how a program's hints select from them. */

#include "provider.h"

#define RDGFI_MESSAGES		(FI_MSG | FI_TAGGED)
#define RDGFI_MESSAGE_MODIFIERS	(FI_SEND | FI_RECV)
#define RDGFI_RMA_MODIFIERS	(FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define RDGFI_DOMAIN_CAPS	(FI_LOCAL_COMM | FI_REMOTE_COMM)
#define RDGFI_TX_CAPS		(RDGFI_MESSAGES | FI_RMA | FI_SEND | FI_READ | FI_WRITE)
#define RDGFI_RX_CAPS		(RDGFI_MESSAGES | FI_RMA | FI_RECV | FI_REMOTE_READ | \
				 FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | \
				 FI_SOURCE_ERR)
#define RDGFI_CAPS		(RDGFI_TX_CAPS | RDGFI_RX_CAPS | RDGFI_DOMAIN_CAPS)
#define RDGFI_ORDER		(FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_RAW | FI_ORDER_WAW | \
				 FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW)
/* Only descriptors and memory limit these objects. */
#define RDGFI_OBJECTS		32768

static const struct fi_tx_attr rdgfi_tx_attr = {
	.msg_order		= RDGFI_ORDER,
	.inject_size		= RDGFI_INJECT_MAX,
	.size			= RDGFI_SENDS_MAX,
	.iov_limit		= RDGFI_VECTORS,
	.rma_iov_limit		= RDGFI_VECTORS,
};

static const struct fi_rx_attr rdgfi_rx_attr = {
	.msg_order		= RDGFI_ORDER,
	.size			= RDGFI_RECEIVES_MAX,
	.iov_limit		= RDGFI_VECTORS,
};

static const struct fi_ep_attr rdgfi_ep_attr = {
	.type			= FI_EP_RDM,
	.protocol		= FI_PROV_SPECIFIC | RDGFI_MAGIC,
	.protocol_version	= RDGFI_WIRE_VERSION,
	.max_msg_size		= RDGFI_MESSAGE_MAX,
	.max_order_raw_size	= SIZE_MAX,
	.max_order_waw_size	= SIZE_MAX,
	.mem_tag_format		= 0xaaaaaaaaaaaaaaaa,
	.tx_ctx_cnt		= 1,
	.rx_ctx_cnt		= 1,
};

static const struct fi_domain_attr rdgfi_domain_attr = {
	.threading		= FI_THREAD_SAFE,
	.control_progress	= FI_PROGRESS_AUTO,
	.data_progress		= FI_PROGRESS_MANUAL,
	.resource_mgmt		= FI_RM_ENABLED,
	.mr_key_size		= sizeof(uint64_t),
	.cq_data_size		= sizeof(uint64_t),
	.cq_cnt			= RDGFI_OBJECTS,
	.ep_cnt			= RDGFI_OBJECTS,
	.tx_ctx_cnt		= RDGFI_OBJECTS,
	.rx_ctx_cnt		= RDGFI_OBJECTS,
	.max_ep_tx_ctx		= 1,
	.max_ep_rx_ctx		= 1,
	.cntr_cnt		= RDGFI_OBJECTS,
	.mr_iov_limit		= 1,
	.max_err_data		= sizeof(union rdg_address),
	.mr_cnt			= RDGFI_REGIONS_MAX,
};

static bool rdgfi_holds(bool condition, const char *text)
{
	if (!condition)
		rdgfi_inform(FI_LOG_CORE, "a hint cannot be met, as this is false: %s\n", text);
	return condition;
}

#define rdgfi_needs(condition)	rdgfi_holds(condition, #condition)

/* The kernel already lets small datagrams pass bulk. The other classes promise a priority. */
static bool rdgfi_is_plain_class(uint32_t tclass)
{
	return tclass == FI_TC_UNSPEC || tclass == FI_TC_BEST_EFFORT ||
	       tclass == FI_TC_LOW_LATENCY || tclass == FI_TC_BULK_DATA;
}

static bool rdgfi_tx_is_possible(const struct fi_tx_attr *tx)
{
	return rdgfi_needs(!(tx->caps & ~RDGFI_CAPS)) &&
	       rdgfi_needs(!(tx->op_flags & ~RDGFI_TX_FLAGS)) &&
	       rdgfi_needs(!(tx->msg_order & ~RDGFI_ORDER)) &&
	       rdgfi_needs(tx->comp_order == FI_ORDER_NONE) &&
	       rdgfi_needs(tx->inject_size <= RDGFI_INJECT_MAX) &&
	       rdgfi_needs(tx->size <= RDGFI_SENDS_MAX) &&
	       rdgfi_needs(MAX(tx->iov_limit, tx->rma_iov_limit) <= RDGFI_VECTORS) &&
	       rdgfi_needs(rdgfi_is_plain_class(tx->tclass));
}

static bool rdgfi_rx_is_possible(const struct fi_rx_attr *rx)
{
	return rdgfi_needs(!(rx->caps & ~RDGFI_CAPS)) &&
	       rdgfi_needs(!(rx->op_flags & ~RDGFI_RX_FLAGS)) &&
	       rdgfi_needs(!(rx->msg_order & ~RDGFI_ORDER)) &&
	       rdgfi_needs(rx->comp_order == FI_ORDER_NONE) &&
	       rdgfi_needs(rx->size <= RDGFI_RECEIVES_MAX) &&
	       rdgfi_needs(rx->iov_limit <= RDGFI_VECTORS);
}

static bool rdgfi_ep_is_possible(const struct fi_ep_attr *ep)
{
	return rdgfi_needs(ep->type == FI_EP_UNSPEC || ep->type == FI_EP_RDM) &&
	       rdgfi_needs(!ep->protocol || ep->protocol == rdgfi_ep_attr.protocol) &&
	       rdgfi_needs(ep->protocol_version <= RDGFI_WIRE_VERSION) &&
	       rdgfi_needs(ep->max_msg_size <= RDGFI_MESSAGE_MAX) &&
	       rdgfi_needs(!ep->max_order_war_size) &&
	       rdgfi_needs(ep->tx_ctx_cnt <= 1 && ep->rx_ctx_cnt <= 1) &&
	       rdgfi_needs(!ep->auth_key_size);
}

static bool rdgfi_domain_is_possible(const struct fi_domain_attr *domain)
{
	return rdgfi_needs(domain->threading <= FI_THREAD_ENDPOINT) &&
	       rdgfi_needs(domain->control_progress <= FI_PROGRESS_MANUAL) &&
	       rdgfi_needs(!domain->data_progress || domain->data_progress == FI_PROGRESS_MANUAL) &&
	       rdgfi_needs(domain->resource_mgmt <= FI_RM_ENABLED) &&
	       rdgfi_needs(domain->av_type <= FI_AV_TABLE) &&
	       rdgfi_needs(MAX(domain->mr_key_size, domain->cq_data_size) <= sizeof(uint64_t)) &&
	       rdgfi_needs(MAX(domain->cq_cnt, domain->cntr_cnt) <= RDGFI_OBJECTS) &&
	       rdgfi_needs(MAX(domain->tx_ctx_cnt, domain->rx_ctx_cnt) <= RDGFI_OBJECTS) &&
	       rdgfi_needs(domain->ep_cnt <= RDGFI_OBJECTS) &&
	       rdgfi_needs(domain->max_ep_tx_ctx <= 1 && domain->max_ep_rx_ctx <= 1) &&
	       rdgfi_needs(!domain->max_ep_stx_ctx && !domain->max_ep_srx_ctx) &&
	       rdgfi_needs(domain->mr_iov_limit <= 1 && domain->mr_cnt <= RDGFI_REGIONS_MAX) &&
	       rdgfi_needs(!(domain->caps & ~RDGFI_DOMAIN_CAPS)) &&
	       rdgfi_needs(!domain->auth_key_size) &&
	       rdgfi_needs(domain->max_err_data <= sizeof(union rdg_address)) &&
	       rdgfi_needs(rdgfi_is_plain_class(domain->tclass));
}

/* This checks hints, and what a program hands back to open a domain or an endpoint. */
bool rdgfi_info_is_possible(const struct fi_info *info)
{
	return rdgfi_needs(!(info->caps & ~RDGFI_CAPS)) &&
	       rdgfi_needs(info->caps & FI_RMA || !(info->caps & RDGFI_RMA_MODIFIERS)) &&
	       rdgfi_needs(info->caps & FI_SOURCE || !(info->caps & FI_SOURCE_ERR)) &&
	       rdgfi_needs(info->addr_format <= FI_SOCKADDR_IN6) &&
	       (!info->tx_attr || rdgfi_tx_is_possible(info->tx_attr)) &&
	       (!info->rx_attr || rdgfi_rx_is_possible(info->rx_attr)) &&
	       (!info->ep_attr || rdgfi_ep_is_possible(info->ep_attr)) &&
	       (!info->domain_attr || rdgfi_domain_is_possible(info->domain_attr));
}

/* A primary capability that was asked for without a modifier has them all. */
uint64_t rdgfi_with_modifiers(uint64_t caps)
{
	if (caps & RDGFI_MESSAGES && !(caps & RDGFI_MESSAGE_MODIFIERS))
		caps |= RDGFI_MESSAGE_MODIFIERS;
	if (caps & FI_RMA && !(caps & RDGFI_RMA_MODIFIERS))
		caps |= RDGFI_RMA_MODIFIERS;
	return caps;
}

static uint64_t rdgfi_choose_caps(uint64_t asked, bool rma)
{
	/* FI_SOURCE_ERR turns completions into errors, so only a program that asks gets it. */
	uint64_t caps = asked ?: FI_DIRECTED_RECV | FI_SOURCE;

	if (!(caps & (RDGFI_MESSAGES | FI_RMA)))
		caps |= RDGFI_MESSAGES | (rma ? FI_RMA : 0);
	caps = rdgfi_with_modifiers(caps);
	return caps & FI_MSG && caps & FI_RECV ? caps | FI_MULTI_RECV : caps;
}

/* The program may narrow a side down to some of the endpoint's capabilities. */
static bool rdgfi_choose_side(uint64_t *caps, uint64_t asked, uint64_t all, uint64_t side)
{
	*caps = (asked ? rdgfi_with_modifiers(asked) : all) & all & side;
	return rdgfi_needs(!(asked & side & ~all));
}

static void rdgfi_choose_domain(struct fi_domain_attr *domain, const struct fi_domain_attr *asked,
				uint32_t version, uint64_t caps)
{
	*domain = rdgfi_domain_attr;
	domain->threading = asked->threading ?: domain->threading;
	domain->control_progress = asked->control_progress ?: domain->control_progress;
	domain->resource_mgmt = asked->resource_mgmt ?: domain->resource_mgmt;
	domain->av_type = asked->av_type;
	domain->tclass = asked->tclass;
	domain->caps = caps & RDGFI_DOMAIN_CAPS;
	/* The two old modes are never cleared, and mean nothing where no peer reaches memory. */
	if (asked->mr_mode == FI_MR_BASIC || asked->mr_mode == FI_MR_SCALABLE)
		domain->mr_mode = asked->mr_mode;
	else if (FI_VERSION_LT(version, FI_VERSION(1, 5)))
		domain->mr_mode = FI_MR_SCALABLE;
	else if (caps & FI_RMA)
		domain->mr_mode = FI_MR_PROV_KEY;
}

/* Fill in all of @info but its names and addresses. @hints are possible, or NULL. */
int rdgfi_info_describe(struct fi_info *info, uint32_t version, const struct fi_info *hints,
			bool loopback)
{
	const struct fi_domain_attr any_domain = { .mr_mode = FI_MR_PROV_KEY }, *domain;
	const struct fi_tx_attr any_tx = {}, *tx;
	const struct fi_rx_attr any_rx = {}, *rx;
	uint64_t asked = hints ? hints->caps : 0;
	bool rma;

	tx = hints && hints->tx_attr ? hints->tx_attr : &any_tx;
	rx = hints && hints->rx_attr ? hints->rx_attr : &any_rx;
	domain = hints && hints->domain_attr ? hints->domain_attr : &any_domain;
	/* A region's key is the cookie that the kernel chooses. */
	rma = domain->mr_mode & FI_MR_PROV_KEY && FI_VERSION_GE(version, FI_VERSION(1, 5));
	if (!rdgfi_holds(rma || !(asked & FI_RMA), "FI_RMA comes with FI_MR_PROV_KEY") ||
	    (loopback && (asked | domain->caps) & FI_REMOTE_COMM))
		return -FI_ENODATA;
	info->caps = rdgfi_choose_caps(asked, rma) | (loopback ? FI_LOCAL_COMM : RDGFI_DOMAIN_CAPS);

	*info->tx_attr = rdgfi_tx_attr;
	info->tx_attr->op_flags = tx->op_flags;
	info->tx_attr->size = tx->size ?: rdgfi_tx_attr.size;
	info->tx_attr->tclass = tx->tclass;
	*info->rx_attr = rdgfi_rx_attr;
	info->rx_attr->op_flags = rx->op_flags;
	info->rx_attr->size = rx->size ?: rdgfi_rx_attr.size;
	info->rx_attr->total_buffered_recv = rdgfi_unexpected_max();
	if (!rdgfi_choose_side(&info->tx_attr->caps, tx->caps, info->caps, RDGFI_TX_CAPS) ||
	    !rdgfi_choose_side(&info->rx_attr->caps, rx->caps, info->caps, RDGFI_RX_CAPS))
		return -FI_ENODATA;

	*info->ep_attr = rdgfi_ep_attr;
	if (hints && hints->ep_attr && hints->ep_attr->mem_tag_format)
		info->ep_attr->mem_tag_format = hints->ep_attr->mem_tag_format;
	rdgfi_choose_domain(info->domain_attr, domain, version, info->caps);
	return 0;
}
