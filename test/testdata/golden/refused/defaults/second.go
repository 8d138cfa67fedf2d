//lock:defaults wait=2s
package refused
