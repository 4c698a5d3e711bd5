# Rules that change while Millrace runs. After a change: systemctl reload millrace
# operating.md and limits.md in /usr/share/doc/millrace/docs describe the keys.

# retention:
#   - selector: '{env="dev"}'
#     keep: 7d
