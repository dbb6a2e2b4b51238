image: ""
subnet: 10.42.200.0/24
