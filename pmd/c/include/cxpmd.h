#ifndef CXPMD_H
#define CXPMD_H

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, such as "0.1.0". */
const char *cxpmd_version(void);

#ifdef __cplusplus
}
#endif

#endif
